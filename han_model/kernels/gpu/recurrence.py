"""The bidirectional GRU in Triton. `d_x` is the loss's gradient with respect to x.

A program takes ROWS sequences of like length in one direction, and keeps their states and the
recurrent weights on chip. Products take float16 and add up in float32.

No kernel here or in attention.py loads from a buffer that it stores to, so none needs a barrier.
Positions are int64, since their products with a row's size can pass 2**31.
"""

import triton
import triton.language as tl


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _own_sequences(
    order: tl.tensor, offsets: tl.tensor, sequences: tl.tensor, ROWS: tl.constexpr
) -> tuple:
    """Their first positions and their lengths. Rows past the last sequence have length 0."""
    place = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    real = place < sequences
    sequence = tl.load(order + place, real, 0)
    start = tl.load(offsets + sequence, real, 0)
    return start, (tl.load(offsets + sequence + 1, real, 0) - start).to(tl.int32)


@triton.jit
def _position(start: tl.tensor, length: tl.tensor, step: tl.tensor) -> tl.tensor:
    return start + tl.where(tl.program_id(1) == 0, step, length - 1 - step)


@triton.jit
def _cells(row: tl.tensor, PARTS: tl.constexpr, H: tl.constexpr, WIDTH: tl.constexpr) -> tl.tensor:
    """Where this direction's first part of each row lies in a [rows, 2, PARTS, H] buffer."""
    return (row[:, None] * 2 + tl.program_id(1)) * (PARTS * H) + tl.arange(0, WIDTH)[None, :]


@triton.jit
def _gate_weights(
    recurrent: tl.tensor, state: tl.tensor, unit: tl.tensor, H: tl.constexpr
) -> tuple:
    """The three gates' matrices. `state` and `unit` are a column and a row, either way round."""
    cells = recurrent + (tl.program_id(1) * H + state) * (3 * H) + unit
    real = (state < H) & (unit < H)
    return (
        tl.load(cells, real, 0.0),
        tl.load(cells + H, real, 0.0),
        tl.load(cells + 2 * H, real, 0.0),
    )


@triton.jit(do_not_specialize=["sequences"])
def recur(
    inputs: tl.tensor,  # [rows, 2, 3, H]
    rows: tl.tensor,  # [positions], or None
    order: tl.tensor,  # [sequences], longest first
    offsets: tl.tensor,  # [sequences + 1]
    sequences: tl.tensor,
    recurrent: tl.tensor,  # float16 [2, H, 3, H]
    candidate_bias: tl.tensor,  # [2, H]
    states: tl.tensor,  # out [positions, 2, H]
    tape: tl.tensor,  # out [positions, 2, 5, H], or None
    H: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    start, length = _own_sequences(order, offsets, sequences, ROWS)
    unit = tl.arange(0, WIDTH)
    w_reset, w_update, w_candidate = _gate_weights(recurrent, unit[:, None], unit[None, :], H)
    bias = tl.load(candidate_bias + tl.program_id(1) * H + unit, unit < H, 0.0)

    state = tl.zeros((ROWS, WIDTH), tl.float32)
    step, steps = 0, tl.max(length)
    while step < steps:
        position = _position(start, length, step)
        live = (step < length)[:, None] & (unit < H)[None, :]
        row = position if rows is None else tl.load(rows + position, step < length, 0).to(tl.int64)
        x = inputs + _cells(row, 3, H, WIDTH)
        x_reset = tl.load(x, live, 0.0).to(tl.float32)
        x_update = tl.load(x + H, live, 0.0).to(tl.float32)
        x_candidate = tl.load(x + 2 * H, live, 0.0).to(tl.float32)

        previous, rounded = state, state.to(tl.float16)
        reset = tl.sigmoid(x_reset + tl.dot(rounded, w_reset))
        update = tl.sigmoid(x_update + tl.dot(rounded, w_update))
        recalled = tl.dot(rounded, w_candidate) + bias[None, :]
        candidate = tanh(x_candidate + reset * recalled)
        state = candidate + update * (previous - candidate)

        tl.store(states + _cells(position, 1, H, WIDTH), state, live)
        if tape is not None:
            kept = tape + _cells(position, 5, H, WIDTH)
            tl.store(kept, previous, live)
            tl.store(kept + H, reset, live)
            tl.store(kept + 2 * H, update, live)
            tl.store(kept + 3 * H, recalled, live)
            tl.store(kept + 4 * H, candidate, live)
        step += 1


@triton.jit(do_not_specialize=["sequences"])
def recur_backward(
    d_states: tl.tensor,  # [positions, 2, H]
    tape: tl.tensor,
    order: tl.tensor,
    offsets: tl.tensor,
    sequences: tl.tensor,
    recurrent: tl.tensor,
    d_inputs: tl.tensor,  # out [positions, 2, 3, H]
    d_products: tl.tensor,  # out [positions, 2, 3, H], for previous state times recurrent weights
    H: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    start, length = _own_sequences(order, offsets, sequences, ROWS)
    unit = tl.arange(0, WIDTH)
    w_reset, w_update, w_candidate = _gate_weights(recurrent, unit[None, :], unit[:, None], H)

    d_state = tl.zeros((ROWS, WIDTH), tl.float32)
    step = tl.max(length) - 1
    while step >= 0:
        position = _position(start, length, step)
        live = (step < length)[:, None] & (unit < H)[None, :]
        kept = tape + _cells(position, 5, H, WIDTH)
        previous = tl.load(kept, live, 0.0)
        reset = tl.load(kept + H, live, 0.0)
        update = tl.load(kept + 2 * H, live, 0.0)
        recalled = tl.load(kept + 3 * H, live, 0.0)
        candidate = tl.load(kept + 4 * H, live, 0.0)

        d_state += tl.load(d_states + _cells(position, 1, H, WIDTH), live, 0.0)
        d_candidate = d_state * (1 - update) * (1 - candidate * candidate)
        d_update = d_state * (previous - candidate) * update * (1 - update)
        d_recalled = d_candidate * reset
        d_reset = d_recalled * recalled * (1 - reset)

        gates = _cells(position, 3, H, WIDTH)
        _store_gates(d_inputs + gates, d_reset, d_update, d_candidate, live, H)
        _store_gates(d_products + gates, d_reset, d_update, d_recalled, live, H)

        # Gradients can lie far outside float16's range, so each row is scaled to fit.
        size = tl.max(tl.abs(d_reset) + tl.abs(d_update) + tl.abs(d_recalled), 1)[:, None] + 1e-30
        through_gates = (
            tl.dot((d_reset / size).to(tl.float16), w_reset)
            + tl.dot((d_update / size).to(tl.float16), w_update)
            + tl.dot((d_recalled / size).to(tl.float16), w_candidate)
        )
        d_state = d_state * update + size * through_gates
        step -= 1


@triton.jit
def _store_gates(
    cells: tl.tensor,
    reset: tl.tensor,
    update: tl.tensor,
    candidate: tl.tensor,
    live: tl.tensor,
    H: tl.constexpr,
) -> None:
    tl.store(cells, reset, live)
    tl.store(cells + H, update, live)
    tl.store(cells + 2 * H, candidate, live)
