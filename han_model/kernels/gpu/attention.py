"""Attention pooling in Triton.

A state has F = 2H features, in a tile that is WIDTH wide, and is projected to A units.
"""

import triton
import triton.language as tl

from han_model.kernels.gpu.recurrence import tanh


@triton.jit(do_not_specialize=["positions"])
def score(
    states: tl.tensor,  # float16 [positions, F]
    positions: tl.tensor,
    attention: tl.tensor,  # float16 [F, A]
    attention_bias: tl.tensor,  # [A]
    context: tl.tensor,  # [A]
    scores: tl.tensor,  # out [positions]
    F: tl.constexpr,
    A: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """tanh(W h + b) . context for ROWS positions. W passes through the chip UNITS at a time."""
    position = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live, feature = position < positions, tl.arange(0, WIDTH)
    cells = position[:, None] * F + feature[None, :]
    h = tl.load(states + cells, live[:, None] & (feature < F)[None, :], 0.0)

    total = tl.zeros((ROWS, UNITS), tl.float32)
    for first in range(0, A, UNITS):
        unit = first + tl.arange(0, UNITS)[None, :]
        real = (feature[:, None] < F) & (unit < A)
        w = tl.load(attention + feature[:, None] * A + unit, real, 0.0)
        u = tanh(tl.dot(h, w) + tl.load(attention_bias + unit, unit < A, 0.0))
        total += u * tl.load(context + unit, unit < A, 0.0)
    tl.store(scores + position, tl.sum(total, 1), live)


@triton.jit
def pool(
    states: tl.tensor,
    scores: tl.tensor,
    offsets: tl.tensor,
    pooled: tl.tensor,  # out [sequences, F]
    shares: tl.tensor,  # out [positions]
    terms: tl.tensor,  # out [positions, F], or None
    F: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """One sequence's softmax and weighted sum, ROWS positions at a time."""
    sequence, feature = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH)
    start, end = tl.load(offsets + sequence), tl.load(offsets + sequence + 1)

    first, peak, mass = start, tl.full((), -float("inf"), tl.float32), tl.zeros((), tl.float32)
    while first < end:
        position = first + tl.arange(0, ROWS)
        some = tl.load(scores + position, position < end, -float("inf"))
        higher = tl.maximum(peak, tl.max(some))
        mass = mass * tl.exp(peak - higher) + tl.sum(tl.exp(some - higher))
        first, peak = first + ROWS, higher

    first, total = start, tl.zeros((ROWS, WIDTH), tl.float32)
    while first < end:
        position = first + tl.arange(0, ROWS)
        share = tl.exp(tl.load(scores + position, position < end, -float("inf")) - peak) / mass
        cells = position[:, None] * F + feature[None, :]
        live = (position < end)[:, None] & (feature < F)[None, :]
        term = share[:, None] * tl.load(states + cells, live, 0.0).to(tl.float32)
        total += term
        tl.store(shares + position, share, position < end)
        if terms is not None:
            tl.store(terms + cells, term, live)
        first += ROWS
    tl.store(pooled + sequence * F + feature, tl.sum(total, 0), feature < F)
