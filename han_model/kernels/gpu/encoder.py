"""The GPU back end: carries tensors to and from the Triton kernels."""

import threading
from typing import Any

import torch
import triton
from torch import Tensor

from han_model.kernels.gpu.attention import pool, score
from han_model.kernels.gpu.recurrence import recur, recur_backward
from han_model.kernels.operation import Encoded, Weights
from han_model.kernels.reference import ReferenceEncoder

# The side of a tensor core's tile, and the least that `tl.dot` takes.
_TILE = 16
_SCORE_ROWS, _SCORE_UNITS = 32, 32  # the positions, and W's columns, in one product of `score`
# Triton compiles and loads a kernel at its first launch, with no lock of its own.
_LAUNCHING = threading.Lock()


class FrozenGpuEncoder:
    """GRU with attention, without gradients. A call never makes the host wait for the card."""

    path = "Triton kernels"

    def __init__(self, weights: Weights) -> None:
        self._recurrent, self._attention = _half(weights.recurrent), _half(weights.attention)
        self._candidate_bias, self._attention_bias, self._context = (
            vector.detach().contiguous()
            for vector in (weights.candidate_bias, weights.attention_bias, weights.context)
        )

    def lay_out(self, projected: Tensor) -> Tensor:
        return _half(projected)

    def __call__(
        self, inputs: Tensor, rows: Tensor | None, offsets: Tensor, with_terms: bool
    ) -> Encoded:
        positions, sequences = len(inputs if rows is None else rows), len(offsets) - 1
        (features, units), empty = self._attention.shape, self._context.new_empty
        terms = empty(positions, features) if with_terms else None
        if not positions:
            return Encoded(self._context.new_zeros(sequences, features), empty(0), terms)
        states, scores = inputs.new_empty(positions, features), empty(positions)
        encoded = Encoded(empty(sequences, features), empty(positions), terms)

        _Sequences(offsets, self._recurrent).forward(inputs, rows, self._candidate_bias, states)
        sizes = {"F": features, "WIDTH": _width(features)}
        attention = self._attention, self._attention_bias, self._context
        grid = (triton.cdiv(positions, _SCORE_ROWS),)
        tiles = {"A": units, "ROWS": _SCORE_ROWS, "UNITS": min(_SCORE_UNITS, _width(units))}
        _launch(score, grid, states, positions, *attention, scores, **sizes, **tiles)
        warps = max(1, sizes["WIDTH"] // 64)
        arguments = states, scores, offsets, *encoded
        _launch(pool, (sequences,), *arguments, **sizes, ROWS=_TILE, num_warps=warps)
        return encoded


class GpuEncoder(ReferenceEncoder):
    """GRU with any pooling, with gradients. Only the recurrence needs a kernel to be loop-free."""

    path = "Triton recurrence, PyTorch pooling"

    def _states(self, inputs: Tensor, offsets: Tensor, sequence: Tensor) -> Tensor:
        if not len(sequence):
            return super()._states(inputs, offsets, sequence)
        weights = self._weights
        return _Recurrence.apply(inputs, offsets, weights.recurrent, weights.candidate_bias)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, offsets: Tensor, recurrent: Tensor, bias: Tensor) -> Any:
        positions, hidden = len(inputs), bias.shape[1]
        states = bias.new_empty(positions, 2 * hidden)
        tape = bias.new_empty(positions, 2, 5, hidden)
        ctx.sequences = _Sequences(offsets, _half(recurrent))
        ctx.sequences.forward(inputs.contiguous(), None, bias.contiguous(), states, tape)
        ctx.save_for_backward(tape)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> Any:  # type: ignore[override]
        (tape,) = ctx.saved_tensors
        previous = tape[:, :, 0]
        d_inputs, d_products = ctx.sequences.backward(d_states.contiguous(), tape)
        d_recurrent = torch.einsum("pds,pdgu->dsgu", previous, d_products)
        return d_inputs, None, d_recurrent, d_products[:, :, 2].sum(0)


class _Sequences:
    """Sequences in groups of like length, one program for each group and direction."""

    def __init__(self, offsets: Tensor, recurrent: Tensor) -> None:
        order, hidden = offsets.diff().argsort(descending=True), recurrent.shape[1]
        self._arguments = order, offsets, len(order), recurrent
        self._grid = triton.cdiv(len(order), _TILE), 2
        # With a warp for each tile of units, the weights fit in its registers.
        warps = _width(hidden) // _TILE
        self._sizes = {"H": hidden, "WIDTH": _width(hidden), "ROWS": _TILE, "num_warps": warps}

    def forward(
        self,
        inputs: Tensor,
        rows: Tensor | None,
        bias: Tensor,
        states: Tensor,
        tape: Tensor | None = None,
    ) -> None:
        arguments = inputs, rows, *self._arguments, bias, states, tape
        _launch(recur, self._grid, *arguments, **self._sizes)

    def backward(self, d_states: Tensor, tape: Tensor) -> list[Tensor]:
        gradients = [tape.new_empty(len(tape), 2, 3, tape.shape[-1]) for _ in range(2)]
        arguments = d_states, tape, *self._arguments, *gradients
        _launch(recur_backward, self._grid, *arguments, **self._sizes)
        return gradients


def _launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **settings: int) -> None:
    # Triton launches on the thread's current card, wherever the tensors are.
    with _LAUNCHING, torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **settings, num_stages=1)


def _width(size: int) -> int:
    return max(_TILE, 1 << (size - 1).bit_length())


def _half(tensor: Tensor) -> Tensor:
    return tensor.detach().half().contiguous()
