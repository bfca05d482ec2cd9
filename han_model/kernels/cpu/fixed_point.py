"""Weights that no longer change, in the form that this processor multiplies fastest."""

import numpy as np
import torch

from han_model.kernels.cpu.tiles import FIXED_POINT_ONE, INTEGER_PRODUCTS

FROZEN_STATES = np.int16 if INTEGER_PRODUCTS else np.float32  # what `freeze`'s matrices multiply


def freeze(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The right side of a `product`, and the scale of its results.

    Integers come in pairs along the depth, as fine as they can be with no sum overflowing int32.
    """
    if not INTEGER_PRODUCTS:
        return matrix, 1.0
    depth, size = matrix.shape[-2], np.abs(matrix)
    largest_sum = 2**31 // FIXED_POINT_ONE - depth  # leaves room for each weight's rounding
    unit = max(size.max() / (2**15 - 1), size.sum(-2).max() / largest_sum, 1e-30)
    whole = np.rint(matrix / unit).astype(np.int16)
    pairs = np.stack([whole[..., 0::2, :], whole[..., 1::2, :]], axis=-1)
    aligned = torch.from_numpy(pairs.view(np.int32)[..., 0]).clone()  # to 64 bytes, unlike NumPy
    return aligned.numpy(), float(unit / FIXED_POINT_ONE)
