"""What the charts show, in percent. templates/charts.html draws them as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_MOST_TICKS = 5


class Chart(NamedTuple):
    values: list[float]
    ticks: list[float]  # up the side; the first and the last are the ends of the scale
    names: dict[int, str]  # along the foot, for a few of the values
    marked: Sequence[bool] = ()
    baseline: float | None = None


def trend(
    shares: Sequence[float], marked: Sequence[bool], dates: Sequence[str], baseline: float | None
) -> Chart:
    """Two or more shares in time, with a ring on those marked and a dashed baseline."""
    values, last = [100 * share for share in shares], len(shares) - 1
    level = None if baseline is None else 100 * baseline
    shown = values if level is None else [*values, level]
    # A scale fitted to the data would make noise look like news.
    margin = min(5, max(*shown, 1))
    ticks = _ticks(max(0, min(shown) - margin), min(100, max(shown) + margin))
    names = {n: dates[n] for n in (0, last // 2 if last > 3 else 0, last)}
    return Chart(values, ticks, names, marked, level)


def histogram(counts: Sequence[int]) -> Chart:
    """Of equal bins from 0 to 1, without the empty ones on the left."""
    first = min(next(n for n, count in enumerate(counts) if count), len(counts) // 2)
    values = [100 * count / sum(counts) for count in counts[first:]]
    named = range(0, len(values), len(values) // _MOST_TICKS)
    names = {n: f"{(first + n) / len(counts):.0%}" for n in named}
    return Chart(values, _ticks(0, max(values)), names)


def _ticks(low: float, high: float) -> list[float]:
    step = next(one for one in (0.5, 1, 2, 5, 10, 25) if high - low <= one * (_MOST_TICKS - 1))
    return [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
