"""The operation in plain PyTorch: every variant, any device, any precision."""

import torch
from torch import Tensor

from han_model.kernels.operation import Encoded, Weights


class ReferenceEncoder:
    path = "PyTorch reference"

    def __init__(self, weights: Weights, reason: str | None = None) -> None:
        """`reason` says why nothing faster is used."""
        self._weights = weights
        self.path += f" ({reason})" if reason else ""

    def lay_out(self, projected: Tensor) -> Tensor:
        return projected

    def __call__(
        self, inputs: Tensor, rows: Tensor | None, offsets: Tensor, with_terms: bool
    ) -> Encoded:
        lengths = offsets.diff()
        sequence = torch.repeat_interleave(lengths)
        states = self._states(inputs if rows is None else inputs[rows], offsets, sequence)
        shares = self._shares(states, sequence, len(lengths))
        terms = shares * states
        pooled = terms.new_zeros(len(lengths), terms.shape[1]).index_add(0, sequence, terms)
        return Encoded(pooled, shares.mean(1), terms if with_terms else None)

    def _states(self, inputs: Tensor, offsets: Tensor, sequence: Tensor) -> Tensor:
        """[positions, 2H]. Step t runs all sequences longer than t, so nothing is padded."""
        hidden = inputs.shape[-1]
        if not len(sequence):
            return inputs.new_zeros(0, 2 * hidden)
        position = torch.arange(len(sequence), device=inputs.device)
        step = position - offsets[sequence]
        longest_first = offsets.diff()[sequence].argsort(descending=True, stable=True)
        forward = longest_first[step[longest_first].argsort(stable=True)]
        backward = (offsets[sequence + 1] - 1 - step)[forward]
        running = torch.bincount(step).tolist()

        state = memory = inputs.new_zeros(2, running[0], hidden)
        outputs = []
        for x in torch.stack([inputs[forward, 0], inputs[backward, 1]]).split(running, dim=1):
            state, memory = self._step(x, state[:, : x.shape[1]], memory[:, : x.shape[1]])
            outputs.append(state)
        ahead, behind = torch.cat(outputs, dim=1)
        return torch.cat([ahead[forward.argsort()], behind[backward.argsort()]], dim=1)

    def _step(self, x: Tensor, state: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step of both directions. x is [2, sequences, G, H]."""
        weights = self._weights
        h = torch.bmm(state, weights.recurrent.flatten(2)).view_as(x)
        if weights.cell == "lstm":
            admit, forget, candidate, output = (x + h).unbind(2)
            memory = forget.sigmoid() * memory + admit.sigmoid() * candidate.tanh()
            return output.sigmoid() * memory.tanh(), memory
        reset, update = (x[:, :, :2] + h[:, :, :2]).sigmoid().unbind(2)
        candidate = torch.tanh(x[:, :, 2] + reset * (h[:, :, 2] + weights.candidate_bias[:, None]))
        return candidate + update * (state - candidate), memory

    def _shares(self, states: Tensor, sequence: Tensor, count: int) -> Tensor:
        """Each position's weight in the pool: [positions, 1], or [positions, 2H] by feature."""

        def over_sequence(values: Tensor, reduction: str) -> Tensor:
            totals = values.new_zeros(count, values.shape[1])
            index = sequence[:, None].expand_as(values)
            return totals.scatter_reduce(0, index, values, reduction, include_self=False)[sequence]

        weights = self._weights
        if weights.pooling == "mean":
            shares = torch.ones_like(states[:, :1])
        elif weights.pooling == "max":
            shares = (states == over_sequence(states.detach(), "amax")).to(states.dtype)
        else:
            u = torch.tanh(states @ weights.attention + weights.attention_bias)
            scores = u @ weights.context
            shares = torch.exp(scores - over_sequence(scores.detach(), "amax"))
        return shares / over_sequence(shares, "sum")
