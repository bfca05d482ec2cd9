"""The fused forward pass on a CPU.

Sequences of like length run ROWS at a time as a group, so their states stay in the cache through
both directions, the attention and the pooling. A group's arrays have one slot for each step of
each row, at step * ROWS + row. Steps count from 1: the steps before the first and after the last
hold the zero state that each direction starts from.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from han_model.kernels.cpu.tiles import (
    LANES,
    ROWS,
    clamp,
    full,
    gather,
    load,
    per_feature,
    per_row,
    prefetch,
    product,
    scatter,
    store,
    store_row_sums,
)
from han_model.runtime.compiling import compiled, inlined


class Packed(NamedTuple):
    """Weights with H padded to whole vectors. A product is multiplied by its matrix's scale."""

    recurrent: np.ndarray  # [2, depth, 3H]
    recurrent_scale: float
    candidate_bias: np.ndarray  # [2H]
    attention: np.ndarray  # [depth, 2H]
    attention_scale: float
    attention_bias: np.ndarray  # [2H]
    context: np.ndarray  # [2H]


class Work(NamedTuple):
    """The arguments of `Encoder.__call__`, and the weights."""

    inputs: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    weights: Packed


class Group(NamedTuple):
    """Scratch space. Idle slots point at the spare last row that each output array has."""

    sequence: np.ndarray  # [ROWS]
    position: np.ndarray  # [slots]
    input_row: np.ndarray  # [slots]
    live: np.ndarray  # [slots]: 1, or 0 past the end of the row's sequence
    attention: np.ndarray  # [slots]
    states: np.ndarray  # [slots, 2H]


def new_group(steps: int, hidden: int, state_type: type) -> Group:
    slots = (steps + 2) * ROWS
    return Group(
        sequence=np.empty(ROWS, np.int64),
        position=np.empty(slots, np.int64),
        input_row=np.zeros(slots, np.int64),
        live=np.empty(slots, np.float32),
        attention=np.empty(slots, np.float32),
        states=np.zeros((slots, 2 * hidden), state_type),
    )


@compiled
def longest_first(offsets: np.ndarray) -> tuple[np.ndarray, int]:
    """The sequences in order of falling length, by a counting sort, and the greatest length."""
    count, steps = len(offsets) - 1, 0
    for sequence in range(count):
        steps = max(steps, offsets[sequence + 1] - offsets[sequence])
    places, order = np.zeros(steps + 2, np.int64), np.empty(count, np.int64)
    for sequence in range(count):
        places[steps + 1 - (offsets[sequence + 1] - offsets[sequence])] += 1
    for shortfall in range(steps):
        places[shortfall + 1] += places[shortfall]
    for sequence in range(count):
        shortfall = steps - (offsets[sequence + 1] - offsets[sequence])
        order[places[shortfall]] = sequence
        places[shortfall] += 1
    return order, steps


@inlined
def tanh(x: Any) -> Any:
    """A minimax rational fit, within 2e-5 everywhere and never past 1."""
    x = clamp(x, 6.5)
    square = x * x
    above = (27.9131386 * square + 2210.00448) * square + 19479.7832
    below = ((square + 333.27868) * square + 8700.77197) * square + 19480.7083
    return x * above / below


@inlined
def sigmoid(x: Any) -> Any:
    return 0.5 + 0.5 * tanh(0.5 * x)


@inlined
def _assign(group: Group, members: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> int:
    """Give each row of the group its sequence. Returns the steps of the first, the longest."""
    steps = offsets[members[0] + 1] - offsets[members[0]]
    for row in range(ROWS):
        start, length, group.sequence[row] = 0, 0, len(offsets) - 1
        if row < len(members):
            group.sequence[row] = members[row]
            start = offsets[members[row]]
            length = offsets[members[row] + 1] - start
        for step in range(steps):
            slot, live = (step + 1) * ROWS + row, step < length
            group.live[slot] = live
            group.position[slot] = start + step if live else len(rows)
            group.input_row[slot] = rows[start + step] if live else 0
    for column in range(0, group.states.shape[1], LANES):
        store(group.states, (steps + 1) * ROWS, column, full(0.0))
    return steps


@inlined
def _recur(group: Group, steps: int, inputs: np.ndarray, weights: Packed, tape: Any) -> None:
    """Both directions of the GRU."""
    hidden, scale = group.states.shape[1] // 2, np.float32(weights.recurrent_scale)
    for step in range(1, steps + 1):
        # The directions alternate, so that one's arithmetic fills the other's waits.
        for direction in range(2):
            now = (steps + 1 - step if direction else step) * ROWS
            ahead = -ROWS if direction else ROWS
            half = direction * hidden
            states = group.states[:, half:]
            for unit in range(0, hidden, LANES):
                x, rows = 3 * half + unit, group.input_row
                prefetch(inputs, rows, now + ahead, 3 * half + 3 * unit)
                prefetch(inputs, rows, now + ahead, 3 * half + 3 * unit + 2 * LANES)
                h_reset, h_update, h_candidate = product(
                    states, now - ahead, weights.recurrent[direction], unit, hidden, 3
                )
                reset = sigmoid(gather(inputs, rows, now, x) + scale * h_reset)
                update = sigmoid(gather(inputs, rows, now, x + hidden) + scale * h_update)
                recalled = per_feature(weights.candidate_bias, half + unit) + scale * h_candidate
                candidate = tanh(gather(inputs, rows, now, x + 2 * hidden) + reset * recalled)
                state = candidate + update * (load(states, now - ahead, unit) - candidate)
                store(states, now, unit, state * per_row(group.live, now))
                if tape is not None:
                    store(tape.reset, now, half + unit, reset)
                    store(tape.update, now, half + unit, update)
                    store(tape.recalled, now, half + unit, recalled)
                    store(tape.candidate, now, half + unit, candidate)


@inlined
def _attend(group: Group, steps: int, weights: Packed, tape: Any) -> None:
    """attention = softmax over a sequence of tanh(W h + b) . context"""
    hidden, scale = group.states.shape[1] // 2, np.float32(weights.attention_scale)
    attention, end = group.attention, (steps + 1) * ROWS
    for now in range(ROWS, end, ROWS):
        score = full(0.0)
        for unit in range(0, hidden, LANES):
            left, right = product(group.states, now, weights.attention, unit, hidden, 2)
            for column, mixed in ((unit, left), (unit + hidden, right)):
                u = tanh(per_feature(weights.attention_bias, column) + scale * mixed)
                score = score + u * per_feature(weights.context, column)
                if tape is not None:
                    store(tape.u, now, column, u)
        store_row_sums(attention, now, score)

    for row in range(ROWS):
        highest, total = np.float32(-np.inf), 0.0
        for slot in range(ROWS + row, end, ROWS):
            highest = max(highest, attention[slot]) if group.live[slot] else highest
        for slot in range(ROWS + row, end, ROWS):
            attention[slot] = math.exp(attention[slot] - highest) if group.live[slot] else 0
            total += attention[slot]
        share = np.float32(1 / total if total else 0)
        for slot in range(ROWS + row, end, ROWS):
            attention[slot] *= share


@inlined
def run_group(group: Group, members: np.ndarray, work: Work, tape: Any) -> int:
    """Fill in the group's states and attention, and the tape if there is one. Returns its steps."""
    steps = _assign(group, members, work.offsets, work.rows)
    _recur(group, steps, work.inputs, work.weights, tape)
    _attend(group, steps, work.weights, tape)
    return steps


@compiled
def forward(group: Group, order: np.ndarray, work: Work, outputs: tuple[np.ndarray, ...]) -> None:
    """Encode the sequences in `order`, longest first. `terms` is filled unless it is empty."""
    pooled, attention, terms = outputs
    for first in range(0, len(order), ROWS):
        steps = run_group(group, order[first : first + ROWS], work, None)
        end = (steps + 1) * ROWS
        for slot in range(ROWS, end):
            attention[group.position[slot]] = group.attention[slot]
        for column in range(0, pooled.shape[1], LANES):
            total = full(0.0)
            for now in range(ROWS, end, ROWS):
                term = per_row(group.attention, now) * load(group.states, now, column)
                total = total + term
                if len(terms):
                    scatter(terms, group.position, now, column, term)
            scatter(pooled, group.sequence, 0, column, total)
