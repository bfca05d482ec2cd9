"""The CPU back end: carries tensors to and from the fused kernels."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from han_model.kernels.cpu.backward import Gradients, backward, new_gradients, new_tape
from han_model.kernels.cpu.fixed_point import FROZEN_STATES, freeze
from han_model.kernels.cpu.forward import Packed, Work, forward, longest_first, new_group
from han_model.kernels.cpu.tiles import LANES, ROWS
from han_model.kernels.operation import Encoded, Weights
from han_model.runtime.threads import ThreadPool
from han_model.text import room

_Result = TypeVar("_Result")
# Below this, handing work to another thread takes longer than the work.
_POSITIONS_PER_THREAD = 1000
_POOL = ThreadPool("han-kernel")


class CpuEncoder:
    """GRU with attention. `frozen` gives up gradients for integer products, if quicker."""

    path = "Numba kernels"

    def __init__(self, weights: Weights, frozen: bool) -> None:
        self._hidden = weights.recurrent.shape[1]
        self._spare = spare = -self._hidden % LANES
        columns = 0, -len(weights.context) % LANES
        self._padded = (
            functional.pad(weights.recurrent, (0, spare, 0, 0, 0, spare)).flatten(2),
            self.widen(weights.candidate_bias.flatten()),
            functional.pad(self.widen(weights.attention.T).T, columns),
            functional.pad(weights.attention_bias, columns),
            functional.pad(weights.context[:, 0], columns),
        )
        self._frozen = frozen
        self.packed = _pack(self._padded, freeze if frozen else lambda matrix: (matrix, 1.0))

    def lay_out(self, projected: Tensor) -> Tensor:
        padded = functional.pad(projected, (0, self._spare)) if self._spare else projected
        return padded.flatten(1)

    def __call__(
        self, inputs: Tensor, rows: Tensor | None, offsets: Tensor, with_terms: bool
    ) -> Encoded:
        index = np.arange(len(inputs), dtype=np.int32) if rows is None else rows.int().numpy()
        work = Work(inputs.detach().numpy(), index, offsets.numpy(), self.packed)
        call = _Call(work, with_terms)
        if self._frozen:
            pooled, attention, terms = call.forward(FROZEN_STATES, threads=1)
        else:
            pooled, attention, terms = _Differentiable.apply(call, rows, inputs, *self._padded)
        return Encoded(self._narrow(pooled), attention, self._narrow(terms) if with_terms else None)

    def widen(self, features: Tensor) -> Tensor:
        """[..., 2H], with each direction padded to whole vectors."""
        return functional.pad(features.unflatten(-1, (2, -1)), (0, self._spare)).flatten(-2)

    def _narrow(self, features: Tensor) -> Tensor:
        if not self._spare:
            return features
        return features.unflatten(-1, (2, -1))[..., : self._hidden].flatten(-2)


def _pack(padded: tuple[Tensor, ...], convert: Callable[[np.ndarray], tuple[Any, float]]) -> Packed:
    recurrent, candidate_bias, attention, attention_bias, context = (
        tensor.detach().contiguous().numpy() for tensor in padded
    )
    return Packed(*convert(recurrent), candidate_bias, *convert(attention), attention_bias, context)


class _Call:
    """One use of the operation. Outputs have a spare last row, where idle rows of a tile write."""

    def __init__(self, work: Work, with_terms: bool) -> None:
        self._work, self._with_terms = work, with_terms
        self._positions, self._width = len(work.rows), len(work.weights.candidate_bias)
        self._order, self._steps = longest_first(work.offsets)

    def forward(self, state_type: type, threads: int) -> tuple[Tensor, ...]:
        width, positions = self._width, self._positions + 1
        outputs = (
            room.pooled((len(self._order) + 1) * width, np.float32).reshape(-1, width),
            room.pooled(positions, np.float32),
            room.pooled(self._with_terms * positions * width, np.float32).reshape(-1, width),
        )

        def run(order: np.ndarray) -> None:
            group = new_group(self._steps, self._width // 2, state_type)
            forward(group, order, self._work, outputs)

        self._share_out(run, threads)
        return tuple(torch.from_numpy(output[:-1]) for output in outputs)

    def backward(self, d_pooled: Tensor, threads: int) -> tuple[Tensor, ...]:
        """The gradients for each position's input, then for the five weights."""
        d_inputs = torch.empty(self._positions + 1, 3 * self._width)
        gradients = functional.pad(d_pooled, (0, 0, 0, 1)).contiguous().numpy(), d_inputs.numpy()

        def run(order: np.ndarray) -> Gradients:
            group = new_group(self._steps, self._width // 2, np.float32)
            totals = new_gradients(self._work.weights)
            backward(
                group, order, self._work, new_tape(group, self._work.weights), *gradients, totals
            )
            return totals

        shares = zip(*self._share_out(run, threads), strict=True)
        totals = (torch.from_numpy(np.sum(parts, axis=0)) for parts in shares)
        recurrent, candidate_bias, attention, attention_bias, context = totals
        d_gru = recurrent, candidate_bias.sum(0)
        return d_inputs[:-1], *d_gru, attention, attention_bias.sum(0), context.sum(0)

    def _share_out(self, run: Callable[[np.ndarray], _Result], threads: int) -> list[_Result]:
        threads = min(threads, self._positions // _POSITIONS_PER_THREAD)
        if threads <= 1:
            return [run(self._order)]
        owner = np.arange(len(self._order)) // ROWS % threads
        others = [_POOL.submit(run, self._order[owner == t]) for t in range(1, threads)]
        return [run(self._order[owner == 0]), *(other.result() for other in others)]


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, rows: Tensor | None, inputs: Tensor, *_: Tensor) -> Any:
        ctx.call, ctx.rows, ctx.shape = call, rows, inputs.shape
        pooled, attention, terms = call.forward(np.float32, torch.get_num_threads())
        ctx.mark_non_differentiable(attention, terms)
        return pooled, attention, terms

    @staticmethod
    def backward(ctx: Any, d_pooled: Tensor, *_: Tensor) -> Any:  # type: ignore[override]
        d_inputs, *d_weights = ctx.call.backward(d_pooled, torch.get_num_threads())
        if ctx.rows is not None:
            d_inputs = torch.zeros(ctx.shape).index_add_(0, ctx.rows, d_inputs)
        return None, None, d_inputs, *d_weights
