"""Whether a run's output has moved away from the earlier runs', or from the validation data's.

A shift must be too large to be chance, which keeps small runs quiet, and large enough to matter,
which keeps huge ones quiet.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist, median, median_high, median_low
from typing import Any, NamedTuple

from pipeline.monitoring.counts import MEANS

EARLIER, VALIDATION = "earlier_runs", "validation"

_FEWEST_DOCUMENTS = 30  # below this, the normal approximations do not hold
_RUNS_COMPARED = 7  # a week of nights
_FALSE_ALARMS = 1e-3  # a run, over all its comparisons
# Cohen's h, which is 7.5 points on a share of a half, and takes 2% to 4.6%.
_LABEL_EFFECT = 0.15
# The smallest shifts that matter: in the share of labels that changed class, and in each mean.
_MIX_MOVED = 0.1
_MEAN_MOVED = {"confidence": 0.04, "unknown_share": 0.02}
_WORDING = {
    "confidence": "mean confidence",
    "unknown_share": "the share of unknown words",
    EARLIER: "in the earlier runs",
    VALIDATION: "in the model's validation data",
}

# `documents`, `label_shares`, and a mean and a deviation for each of MEANS.
Profile = Mapping[str, Any]
Record = Mapping[str, Any]


class _Shift(NamedTuple):
    measure: str
    label: str | None
    value: float
    baseline: float


def find_drift(
    record: Record, earlier: Sequence[Record], validation: Profile | None
) -> dict[str, Any]:
    """The `drift` part of a run's record, given the rest of it."""
    now = _profile(record)
    earlier = [one for one in earlier if one["counts"]["labelled"] >= _FEWEST_DOCUMENTS]
    earlier = earlier[-_RUNS_COMPARED:]
    if validation and record["settings"].get("min_confidence"):
        validation = {**validation, "label_shares": None}  # there, nothing abstained
    baselines = {
        EARLIER: list(map(_profile, earlier)),
        VALIDATION: [validation] if validation else [],
    }
    # Data may differ from the validation data for good, which is news only once.
    known = {_kind(shift) for one in earlier for shift in one["drift"]["shifts"]}
    judged = now["documents"] >= _FEWEST_DOCUMENTS
    named: dict[object, dict[str, Any]] = {}
    for against, profiles in baselines.items():
        for found in _shifts(now, profiles) if judged and profiles else ():
            shift = {**found._asdict(), "against": against, "message": _message(found, against)}
            shift["new"] = against == EARLIER or _kind(shift) not in known
            named.setdefault(_kind(shift), shift)  # a shift from both baselines is named once
    shifts = list(named.values())
    return {
        "found": any(shift["new"] for shift in shifts),
        "judged": judged and any(baselines.values()),
        "shifts": shifts,
        "baselines": {name: _typical(profiles) for name, profiles in baselines.items() if profiles},
    }


def _profile(record: Record) -> Profile:
    measures = {name: record[name] for name in ("label_shares", *MEANS)}
    return {"documents": record["counts"]["labelled"], **measures}


def _kind(shift: Mapping[str, Any]) -> tuple[str, str | None, bool]:
    return shift["measure"], shift["label"], shift["value"] > shift["baseline"]


def _labels(profiles: Sequence[Profile]) -> list[str]:
    return sorted({label for profile in profiles for label in profile["label_shares"] or ()})


def _shares(profiles: Sequence[Profile], label: str) -> list[float]:
    return [profile["label_shares"].get(label, 0.0) for profile in profiles]


def _typical(profiles: Sequence[Profile]) -> dict[str, Any]:
    return {
        "documents": sum(profile["documents"] for profile in profiles),
        "label_shares": {label: median(_shares(profiles, label)) for label in _labels(profiles)},
        **{name: median(profile[name]["mean"] for profile in profiles) for name in MEANS},
    }


def _usual(value: float, earlier: Sequence[float]) -> float:
    """The median, so that one odd run is no baseline. Between two medians, nothing has moved."""
    return min(max(value, median_low(earlier)), median_high(earlier))


def _shifts(now: Profile, profiles: Sequence[Profile]) -> Iterator[_Shift]:
    size = now["documents"]
    # A median of several runs is worth 2 / pi of their documents.
    baseline_size = median_low(profile["documents"] for profile in profiles)
    baseline_size *= max(1, 2 / math.pi * len(profiles))
    labels = [] if profiles[0]["label_shares"] is None else _labels([now, *profiles])
    tests = 2 * (len(labels) + 1 + len(MEANS))
    noise = (
        NormalDist().inv_cdf(1 - _FALSE_ALARMS / tests / 2) * (1 / size + 1 / baseline_size) ** 0.5
    )

    shares = []
    for label in labels:
        share = now["label_shares"].get(label, 0.0)
        shares.append(_Shift("label_share", label, share, _usual(share, _shares(profiles, label))))
    moved = [
        shift
        for shift in shares
        if abs(_angle(shift.value, size) - _angle(shift.baseline, baseline_size))
        > max(noise, _LABEL_EFFECT)
    ]
    yield from sorted(moved, key=lambda shift: shift.baseline - shift.value)
    if not moved:
        mix, by_chance = _mix_moved(shares, 1 / size + 1 / baseline_size)
        if mix - by_chance > max(noise / 2, _MIX_MOVED):
            yield _Shift("label_mix", None, mix, by_chance)

    for name in MEANS:
        mean = now[name]["mean"]
        usual = _usual(mean, [profile[name]["mean"] for profile in profiles])
        # Both are skewed, and a small sample that misses the tail understates its own spread.
        spread = max(now[name]["deviation"], median(one[name]["deviation"] for one in profiles))
        if abs(mean - usual) > max(noise * spread, _MEAN_MOVED[name]):
            yield _Shift(name, None, mean, usual)


def _angle(share: float, size: float) -> float:
    """Anscombe's transform, after which any share has the variance 1 / size."""
    return 2 * math.asin(math.sqrt((share * size + 3 / 8) / (size + 3 / 4)))


def _mix_moved(shares: Sequence[_Shift], variance: float) -> tuple[float, float]:
    """The share of all labels that has changed class, and what chance alone would move."""
    total = max(1, sum(shift.value + shift.baseline for shift in shares) / 2)
    moved = sum(abs(shift.value - shift.baseline) for shift in shares)
    by_chance = sum(math.sqrt((one.value + one.baseline) * variance / math.pi) for one in shares)
    return moved / total / 2, by_chance / total / 2


def _message(shift: _Shift, against: str) -> str:
    if shift.measure == "label_mix":
        return (
            f"the labels' shares are {100 * shift.value:.0f} points from those {_WORDING[against]}"
        )
    subject = _WORDING.get(shift.measure, f"the share of {shift.label}")
    return f"{subject} is {shift.value:.1%}, against {shift.baseline:.1%} {_WORDING[against]}"
