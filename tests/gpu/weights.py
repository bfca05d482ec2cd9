"""One level's weights, of any sizes, whatever networks the trainer makes."""

import torch

from han_model.kernels.operation import Weights


def random_weights(hidden, units, device="cpu"):
    random = torch.Generator().manual_seed(0)
    shapes = (2, hidden, 3, hidden), (2, hidden), (2 * hidden, units), (units,), (units, 1)
    tensors = (torch.randn(shape, generator=random) / hidden**0.5 for shape in shapes)
    return Weights("gru", "attention", *(tensor.to(device) for tensor in tensors))
