"""The fused forward pass on a CPU.

Sequences of like length run ROWS at a time as a group, so their states stay in the cache through
both directions, the attention and the pooling. A group's arrays have one slot for each step of
each row, at step * ROWS + row. Steps count from 1: the steps before the first and after the last
hold the zero state that each direction starts from.
"""

from typing import Any, NamedTuple

import numpy as np

from han_model.kernels.cpu.functions import exp, sigmoid, tanh
from han_model.kernels.cpu.tiles import (
    LANES,
    ROWS,
    full,
    gather,
    load,
    load_column,
    per_feature,
    per_row,
    prefetch,
    product,
    row_sums,
    scatter,
    store,
    store_column,
)
from han_model.runtime.compiling import compiled, inlined

_FAR = 1e20  # below any score, for the steps past the end of a sequence
_LINE = 16  # the floats in a line of the cache


class Packed(NamedTuple):
    """Weights padded to whole vectors. A product is multiplied by its matrix's scale."""

    recurrent: np.ndarray  # [2, depth, 3H]
    recurrent_scale: float
    candidate_bias: np.ndarray  # [2H]
    attention: np.ndarray  # [depth, A]
    attention_scale: float
    attention_bias: np.ndarray  # [A]
    context: np.ndarray  # [A]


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


@compiled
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
def _assign(group: Group, members: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> int:
    """Give each row of the group its sequence. Returns the steps of the first, the longest."""
    steps = offsets[members[0] + 1] - offsets[members[0]]
    for row in range(ROWS):
        start, length, group.sequence[row] = 0, 0, len(offsets) - 1
        if row < len(members):
            group.sequence[row] = members[row]
            start = offsets[members[row]]
            length = offsets[members[row] + 1] - start
        # Unsigned, so that Numba need not look for negative indices.
        slot, position = np.uint64(row), np.uint64(start)
        for _ in range(length):
            slot += np.uint64(ROWS)
            group.live[slot], group.position[slot] = 1, position
            group.input_row[slot] = rows[position]
            position += np.uint64(1)
        for _ in range(length, steps):
            slot += np.uint64(ROWS)
            group.live[slot], group.position[slot], group.input_row[slot] = 0, len(rows), 0
    for column in range(0, group.states.shape[1], LANES):
        store(group.states, (steps + 1) * ROWS, column, full(0.0))
    return steps


@inlined
def _recur(group: Group, steps: int, inputs: np.ndarray, weights: Packed, tape: Any) -> None:
    """Both directions of the GRU."""
    hidden, scale = group.states.shape[1] // 2, np.float32(weights.recurrent_scale)
    for step in range(1, steps + 1):
        depth = weights.recurrent.shape[1] if step > 1 else 0  # a zero state needs no product
        # The directions alternate, so that one's arithmetic fills the other's waits.
        for direction in range(2):
            now = (steps + 1 - step if direction else step) * ROWS
            ahead = -ROWS if direction else ROWS
            half = direction * hidden
            states, rows = group.states, group.input_row
            for column in range(3 * half, 3 * (half + hidden), _LINE):
                prefetch(inputs, rows, now + ahead, column)
            for unit in range(0, hidden, LANES):
                x = 3 * half + unit
                h_reset, h_update, h_candidate = product(
                    states, now - ahead, half, weights.recurrent[direction, :depth], unit, hidden, 3
                )
                reset = sigmoid(gather(inputs, rows, now, x) + scale * h_reset)
                update = sigmoid(gather(inputs, rows, now, x + hidden) + scale * h_update)
                recalled = per_feature(weights.candidate_bias, half + unit) + scale * h_candidate
                candidate = tanh(gather(inputs, rows, now, x + 2 * hidden) + reset * recalled)
                state = candidate + update * (load(states, now - ahead, half + unit) - candidate)
                store(states, now, half + unit, state * per_row(group.live, now))
                if tape is not None:
                    store(tape.reset, now, half + unit, reset)
                    store(tape.update, now, half + unit, update)
                    store(tape.recalled, now, half + unit, recalled)
                    store(tape.candidate, now, half + unit, candidate)


@inlined
def _score(weights: Packed, mixed: Any, now: int, column: int, tape: Any) -> Any:
    u = tanh(per_feature(weights.attention_bias, column) + weights.attention_scale * mixed)
    if tape is not None:
        store(tape.u, now, column, u)
    return u * per_feature(weights.context, column)


@inlined
def _attend(group: Group, steps: int, weights: Packed, tape: Any) -> None:
    """attention = softmax over a sequence of tanh(W h + b) . context"""
    attention, end, width = group.attention, (steps + 1) * ROWS, len(weights.context)
    if tape is None and steps == 1:
        store_column(attention, ROWS, load_column(group.live, ROWS))
        return
    highest = row_sums(full(-_FAR))
    for now in range(ROWS, end, ROWS):
        terms = full(0.0)
        # Two tiles at a time keep the multipliers busy.
        for column in range(0, width - LANES, 2 * LANES):
            left, right = product(group.states, now, 0, weights.attention, column, LANES, 2)
            terms = terms + _score(weights, left, now, column, tape)
            terms = terms + _score(weights, right, now, column + LANES, tape)
        if width % (2 * LANES):
            (last,) = product(group.states, now, 0, weights.attention, width - LANES, 0, 1)
            terms = terms + _score(weights, last, now, width - LANES, tape)
        score = row_sums(terms) + (load_column(group.live, now) - 1.0) * _FAR
        store_column(attention, now, score)
        highest = max(highest, score)

    total = 0.0 * highest
    for now in range(ROWS, end, ROWS):
        weight = exp(load_column(attention, now) - highest) * load_column(group.live, now)
        store_column(attention, now, weight)
        total = total + weight
    share = 1.0 / max(total, 1.0)  # a sequence's highest gives 1, and an empty one has nothing
    for now in range(ROWS, end, ROWS):
        store_column(attention, now, load_column(attention, now) * share)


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
        for slot in range(np.uint64(ROWS), np.uint64(end)):
            attention[np.uint64(group.position[slot])] = group.attention[slot]
        for column in range(0, pooled.shape[1], LANES):
            total = full(0.0)
            for now in range(ROWS, end, ROWS):
                term = per_row(group.attention, now) * load(group.states, now, column)
                total = total + term
                if len(terms):
                    scatter(terms, group.position, now, column, term)
            scatter(pooled, group.sequence, 0, column, total)
