"""A fixed linear layer for inputs between -1 and 1, such as pooled states.

Integer products make it four times as fast as PyTorch's.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from han_model.kernels.cpu.fixed_point import FROZEN_STATES, freeze
from han_model.kernels.cpu.tiles import LANES, ROWS, gather, per_feature, product, store
from han_model.runtime.compiling import compiled
from han_model.text import room

_TILES = 3  # as many as the registers hold


class CpuLinear:
    def __init__(self, layer: nn.Linear) -> None:
        self._outputs, inputs = layer.weight.shape
        self._spare, spare_outputs = -inputs % LANES, -self._outputs % (_TILES * LANES)
        matrix = functional.pad(layer.weight.detach().T, (0, spare_outputs, 0, self._spare))
        self._matrix, self._scale = freeze(matrix.contiguous().numpy())
        self._bias = functional.pad(layer.bias.detach(), (0, spare_outputs)).numpy()

    def __call__(self, vectors: Tensor) -> Tensor:
        padded = functional.pad(vectors, (0, self._spare)) if self._spare else vectors
        inputs, width = np.ascontiguousarray(padded.numpy()), len(self._bias)
        outputs = room.pooled((len(inputs) + ROWS) * width, np.float32).reshape(-1, width)
        held = np.empty((ROWS, inputs.shape[1]), FROZEN_STATES)
        _apply(inputs, self._matrix, np.float32(self._scale), self._bias, held, outputs)
        return torch.from_numpy(outputs[: len(inputs), : self._outputs])


@compiled
def _apply(
    inputs: np.ndarray,
    matrix: np.ndarray,
    scale: float,
    bias: np.ndarray,
    held: np.ndarray,
    outputs: np.ndarray,
) -> None:
    rows = np.empty(ROWS, np.int64)
    for first in range(0, len(inputs), ROWS):
        for row in range(ROWS):
            rows[row] = min(first + row, len(inputs) - 1)
        for column in range(0, inputs.shape[1], LANES):
            store(held, 0, column, gather(inputs, rows, 0, column))
        for start in range(0, len(bias), _TILES * LANES):
            tiles = product(held, 0, 0, matrix, start, LANES, _TILES)
            for tile in range(_TILES):
                column = start + tile * LANES
                store(outputs, first, column, per_feature(bias, column) + scale * tiles[tile])
