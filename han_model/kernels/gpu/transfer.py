"""Copies between the host and a card. From page-locked memory they queue up like kernels."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor


def to_device(arrays: Iterable[np.ndarray], device: torch.device) -> list[Tensor]:
    """The host does not wait for them."""
    tensors = map(torch.from_numpy, arrays)
    if device.type == "cuda":
        tensors = map(Tensor.pin_memory, tensors)
    return [tensor.to(device, non_blocking=True) for tensor in tensors]


def to_host(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """The host waits once for them all. PyTorch locks the pages of such copies by itself."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors[0].is_cuda:
        torch.cuda.current_stream(tensors[0].device).synchronize()
    return [copy.numpy() for copy in copies]
