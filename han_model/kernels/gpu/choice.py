"""Which back end a GPU gets: the kernels only once they have matched the reference on that card."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from han_model.kernels.operation import Encoder, Weights
from han_model.kernels.reference import ReferenceEncoder

# Above this, a direction's recurrent weights no longer fit in one multiprocessor's registers.
LARGEST_HIDDEN = 128
# As a share of a result's largest value. Rounding stays well below it; a fault does not.
TOLERANCE = 1e-2
# More sequences than a program takes, with lengths on both sides of a tile's.
_TRIAL_LENGTHS = (3, 0, 1, 35, 16, 17, 2, 1, 5, 8, 4, 7, 2, 9, 1, 6, 3, 0, 11)

_log = logging.getLogger(__name__)
# Training asks for an encoder at every step, so its trial is remembered.
_training_faults: dict[tuple[torch.device, int], str | None] = {}


def gpu_encoder(weights: Weights, frozen: bool) -> Encoder:
    hidden = weights.recurrent.shape[1]
    if weights.cell != "gru":
        return ReferenceEncoder(weights, f"no kernel for {weights.cell}")
    if hidden > LARGEST_HIDDEN:
        return ReferenceEncoder(weights, f"no kernel for a hidden size over {LARGEST_HIDDEN}")
    if frozen:
        fault = _fault(weights, frozen)
    elif (key := (weights.recurrent.device, hidden)) in _training_faults:
        fault = _training_faults[key]
    else:
        fault = _training_faults[key] = _fault(weights, frozen)
    return ReferenceEncoder(weights, fault) if fault else _kernels(weights, frozen)


def _kernels(weights: Weights, frozen: bool) -> Encoder:
    from han_model.kernels.gpu.encoder import FrozenGpuEncoder, GpuEncoder

    fused = frozen and weights.pooling == "attention"
    return FrozenGpuEncoder(weights) if fused else GpuEncoder(weights)


def _fault(weights: Weights, frozen: bool) -> str | None:
    """Why the kernels cannot be trusted with these weights, if they cannot."""
    try:
        error = kernel_error(weights, frozen, _TRIAL_LENGTHS)
    except Exception as failure:  # Triton has no one type for what its compilers and drivers raise
        lines = str(failure).strip().splitlines() or [""]
        fault = f"the kernels did not run: {type(failure).__name__}: {lines[-1][:200]}"
    else:
        if error <= TOLERANCE:
            return None
        fault = f"the kernels were off by {error:.2g}"
    _log.warning("Using plain PyTorch on the GPU, which is slower, because %s", fault)
    return fault


def kernel_error(weights: Weights, frozen: bool, lengths: tuple[int, ...]) -> float:
    """The worst relative error against the CPU's float64 reference, on random sequences.

    It covers every form of launch, and gradients unless `frozen`. A NaN anywhere gives NaN.
    """
    if weights.pooling == "max":  # rounding may change which state wins, and no kernel pools it
        weights = weights._replace(pooling="mean")
    with torch.inference_mode(False), torch.set_grad_enabled(not frozen):
        here = weights.recurrent.new_empty(0)
        found = _trial(lambda copy: _kernels(copy, frozen), weights, here, lengths)
        expected = _trial(ReferenceEncoder, weights, here.cpu().double(), lengths)
    errors = [
        (ours - right).abs().max() / right.abs().max().clamp(min=1e-30)
        for ours, right in zip(found, expected, strict=True)
    ]
    return float(torch.stack(errors).max())


def _trial(
    back_end: Callable[[Weights], Encoder], weights: Weights, like: Tensor, lengths: tuple[int, ...]
) -> list[Tensor]:
    """Outputs and gradients, from computing with the device and type of `like`."""
    random, positions = torch.Generator().manual_seed(0), sum(lengths)
    table = torch.randn(positions, 2, 3, weights.recurrent.shape[1], generator=random)
    rows = torch.randint(positions, (positions,), generator=random, dtype=torch.int32)
    offsets = torch.tensor([0, *lengths], device=like.device).cumsum(0)
    table, *copies = (
        tensor.detach().to(like, copy=True).requires_grad_() for tensor in (table, *weights[2:])
    )
    encoder = back_end(Weights(weights.cell, weights.pooling, *copies))
    words = encoder(encoder.lay_out(table), rows.to(like.device), offsets, False)
    sentences = encoder(encoder.lay_out(table), None, offsets, True)
    results = [tensor for tensor in (*words, *sentences) if tensor is not None]
    if torch.is_grad_enabled():
        loss = (words.pooled + sentences.pooled).sin().sum()
        results += torch.autograd.grad(loss, [table, *copies[:2]])
    return [tensor.detach().cpu().double() for tensor in results]
