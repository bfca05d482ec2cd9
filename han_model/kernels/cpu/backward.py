"""The fused backward pass on a CPU. `d_x` is the loss's gradient with respect to x.

Each group's forward pass is run again, since that is quicker than reading it back from memory.
"""

from typing import NamedTuple

import numpy as np

from han_model.kernels.cpu.forward import Group, Packed, Work, run_group
from han_model.kernels.cpu.tiles import (
    LANES,
    ROWS,
    full,
    gather,
    load,
    load_column,
    per_feature,
    per_row,
    product,
    row_sums,
    scatter,
    store,
    store_column,
)
from han_model.runtime.compiling import compiled, inlined


class Tape(NamedTuple):
    """A group's intermediate values and their gradients, [slots, 2H] unless noted."""

    reset: np.ndarray
    update: np.ndarray
    recalled: np.ndarray
    candidate: np.ndarray
    d_states: np.ndarray
    u: np.ndarray  # [slots, A]
    d_mixed: np.ndarray  # [slots, A]
    d_gates: np.ndarray  # [slots, 3H]
    d_scores: np.ndarray  # [slots]


class Gradients(NamedTuple):
    """Totals for the weights. A vector's has ROWS rows, which the caller adds up."""

    recurrent: np.ndarray
    candidate_bias: np.ndarray
    attention: np.ndarray
    attention_bias: np.ndarray
    context: np.ndarray


def new_tape(group: Group, weights: Packed) -> Tape:
    slots, width = group.states.shape
    shapes = [(slots, width)] * 5 + [(slots, len(weights.context))] * 2
    shapes += [(slots, 3 * width // 2), (slots,)]
    return Tape(*(np.zeros(shape, np.float32) for shape in shapes))


def new_gradients(weights: Packed) -> Gradients:
    gru = weights.recurrent.shape, (ROWS, len(weights.candidate_bias))
    shapes = *gru, weights.attention.shape, *[(ROWS, len(weights.context))] * 2
    return Gradients(*(np.zeros(shape, np.float32) for shape in shapes))


@inlined
def _add(total: np.ndarray, row: int, column: int, tile: np.ndarray) -> None:
    store(total, row, column, load(total, row, column) + tile)


@compiled
def _add_product(total: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """total += left @ right"""
    width = right.shape[1]
    for row in range(0, len(left), ROWS):
        # Two tiles at a time keep the multipliers busy.
        for column in range(0, width - LANES, 2 * LANES):
            first, second = product(left, row, 0, right, column, LANES, 2)
            _add(total, row, column, first)
            _add(total, row, column + LANES, second)
        if width % (2 * LANES):
            _add(total, row, width - LANES, product(left, row, 0, right, width - LANES, 0, 1)[0])


@inlined
def _through_attention(
    group: Group, tape: Tape, end: int, weights: Packed, d_pooled: np.ndarray, totals: Gradients
) -> None:
    width, attention = d_pooled.shape[1], group.attention
    expected = row_sums(full(0.0))
    for now in range(ROWS, end, ROWS):
        d_attention = full(0.0)
        for column in range(0, width, LANES):
            d_term = gather(d_pooled, group.sequence, 0, column)
            d_attention = d_attention + d_term * load(group.states, now, column)
            store(tape.d_states, now, column, d_term * per_row(attention, now))
        store_column(tape.d_scores, now, row_sums(d_attention))
        expected = expected + load_column(attention, now) * load_column(tape.d_scores, now)

    for now in range(ROWS, end, ROWS):
        surplus = load_column(tape.d_scores, now) - expected
        store_column(tape.d_scores, now, load_column(attention, now) * surplus)
        d_score = per_row(tape.d_scores, now)
        for column in range(0, len(weights.context), LANES):
            u = load(tape.u, now, column)
            d_mixed = d_score * per_feature(weights.context, column) * (1.0 - u * u)
            store(tape.d_mixed, now, column, d_mixed)
            _add(totals.context, 0, column, d_score * u)
            _add(totals.attention_bias, 0, column, d_mixed)
    _add_product(totals.attention, group.states[ROWS:end].T, tape.d_mixed[ROWS:end])


@inlined
def _through_recurrence(
    group: Group,
    tape: Tape,
    end: int,
    direction: int,
    transposed: np.ndarray,
    d_inputs: np.ndarray,
    totals: Gradients,
) -> None:
    hidden = group.states.shape[1] // 2
    half, ahead = direction * hidden, -ROWS if direction else ROWS
    for done in range(ROWS, end, ROWS):
        now = done if direction else end - done
        for unit in range(0, hidden, LANES):
            column = half + unit
            reset, update = load(tape.reset, now, column), load(tape.update, now, column)
            candidate = load(tape.candidate, now, column)
            previous = load(group.states, now - ahead, column)

            d_state = load(tape.d_states, now, column) * per_row(group.live, now)
            d_candidate = d_state * (1.0 - update) * (1.0 - candidate * candidate)
            d_update = d_state * (previous - candidate) * update * (1.0 - update)
            d_recalled = d_candidate * reset
            d_reset = d_recalled * load(tape.recalled, now, column) * (1.0 - reset)

            gates = ((d_reset, d_reset), (d_update, d_update), (d_candidate, d_recalled))
            for gate in range(3):
                d_input, d_recurrent = gates[gate]
                scatter(d_inputs, group.position, now, 3 * half + gate * hidden + unit, d_input)
                store(tape.d_gates, now, gate * hidden + unit, d_recurrent)
            _add(totals.candidate_bias, 0, column, d_recalled)
            _add(tape.d_states, now - ahead, column, d_state * update)
        _add_product(
            tape.d_states[now - ahead :, half:], tape.d_gates[now : now + ROWS], transposed
        )
    previous_states = group.states[ROWS - ahead : end - ahead, half : half + hidden]
    _add_product(totals.recurrent[direction], previous_states.T, tape.d_gates[ROWS:end])


@compiled
def backward(
    group: Group,
    order: np.ndarray,
    work: Work,
    tape: Tape,
    d_pooled: np.ndarray,
    d_inputs: np.ndarray,
    totals: Gradients,
) -> None:
    """For the sequences in `order`, fill `d_inputs` (one row a position) and add to `totals`."""
    attention = work.weights.attention.T.copy()
    recurrent = work.weights.recurrent.transpose(0, 2, 1).copy()
    for first in range(0, len(order), ROWS):
        steps = run_group(group, order[first : first + ROWS], work, tape)
        end = (steps + 1) * ROWS
        _through_attention(group, tape, end, work.weights, d_pooled, totals)
        _add_product(tape.d_states[ROWS:end], tape.d_mixed[ROWS:end], attention)
        for direction in range(2):
            _through_recurrence(group, tape, end, direction, recurrent[direction], d_inputs, totals)
