"""The network's one heavy operation, and the choice of its back end."""

import torch

from han_model.kernels.cpu.encoder import CpuEncoder
from han_model.kernels.gpu.choice import gpu_encoder
from han_model.kernels.operation import Encoder, Weights
from han_model.kernels.reference import ReferenceEncoder


def encoder_for(weights: Weights, frozen: bool) -> Encoder:
    """The fastest back end that covers these weights. A frozen one gives no gradients."""
    single = weights.recurrent.dtype == torch.float32
    if single and weights.recurrent.is_cuda:
        return gpu_encoder(weights, frozen)
    fused = (weights.cell, weights.pooling) == ("gru", "attention")
    if single and fused and weights.recurrent.is_cpu:
        return CpuEncoder(weights, frozen)
    return ReferenceEncoder(weights)
