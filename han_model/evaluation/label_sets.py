"""What labels mean when they are seen together: [0, 1] is two classes, or else it is the second."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from han_model.errors import Setting, UsageError
from han_model.evaluation.labels import Form, Label, canonical, list_of, number_in, parse_label

Labels = list[Label | None]

# Any of these may be a class among other names, but not among numbers, booleans or lists.
_PERHAPS_MISSING = {"NA", "nan", "None", "null", "NULL"}
SEPARATOR = re.compile("[,;|]")


def read_labels(
    texts: Sequence[str | None], classes: Sequence[str] = (), task: str | None = None
) -> tuple[Labels, bool]:
    """The distinct labels of a corpus, with one name a class, and whether they were vectors.

    Training and evaluation both read them so. Names are those of `classes`, where they match.
    """
    known = set(classes)  # an older model may have a class such as "['a', 'b']"
    labels = [Label({text: 1.0}) if text in known else parse_label(text) for text in texts]
    labels = _without_missing(_with_bare_lists(labels, known), known)
    positions = None if task == "score" else _positions(labels, classes)
    if positions:
        labels = [_from_vector(label, positions) for label in labels]
    if task != "score":
        labels = _with_joined_names(labels, classes, task)
        labels = _as_yes_or_no(_respelt(labels, classes), known)
    return labels, bool(positions)


def agree(one: str, other: str) -> bool:
    """Whether two labels are spellings of the same."""
    try:
        labels = read_labels([one, other], task="classify")[0]
    except UsageError:
        return one == other
    first, second = (
        label and {name: share for name, share in label.shares.items() if share} for label in labels
    )
    return first == second


def absence_of(name: str) -> str:
    """The other class of a yes-or-no model."""
    return f"not {name}"


def _plain_name(label: Label | None) -> str:
    return next(iter(label.shares)) if label and label.form is Form.NAME else ""


def _names(labels: Sequence[Label | None]) -> set[str]:
    return {name for label in labels if label for name in label.shares}


def _without_missing(labels: Labels, known: set[str]) -> Labels:
    listed = [label for label in labels if label and not _plain_name(label)]
    doubtful = _PERHAPS_MISSING - known - _names(listed)
    words = [name for name in (_names(labels) | known) - doubtful if math.isnan(number_in(name))]
    if not listed and set(map(canonical, words)) - {"true", "false"}:
        return labels
    return [None if _plain_name(label) in doubtful else label for label in labels]


def _with_bare_lists(labels: Labels, known: set[str]) -> Labels:
    """Spark and Java print [a, b], and PostgreSQL {a,b}. Among other names, `[deleted]` is one."""
    lists = {
        name: [part.strip(' "') for part in name[1:-1].split(",")]
        for name in set(map(_plain_name, labels)) - known
        if name[:1] + name[-1:] in ("[]", "{}")
    }
    if not any(len(parts) > 1 or parts[0] in known for parts in lists.values()):
        return labels
    return _as_lists(labels, lists)


def _as_lists(labels: Labels, lists: dict[str, list[str]]) -> Labels:
    return [list_of(lists[name]) if (name := _plain_name(one)) in lists else one for one in labels]


def _positions(labels: Labels, classes: Sequence[str]) -> list[str] | None:
    """The class at each position, if the lists are vectors: multi-hot, one-hot or probabilities."""
    lists = [label.items for label in labels if label and label.form is Form.LIST and label.items]
    vectors = [_numbers(items) for items in lists]
    if not lists:
        return None
    values, lengths = {value for one in vectors for value in one}, set(map(len, vectors))
    repeating = sum(len(set(one)) < len(one) and not math.isnan(sum(one)) for one in vectors)
    quoted = any(isinstance(item, str) for items in lists for item in items)
    in_range, length = all(0 <= value <= 1 for value in values), max(lengths)
    if length == 1 or (quoted and not repeating):
        return None
    if not in_range and len(lengths) == 1 and length > 2 and 2 * repeating > len(vectors):
        odd = next(one for one in lists if not all(0 <= value <= 1 for value in _numbers(one)))
        raise UsageError(
            "the labels seem to have a number for each class, and those must be from 0 to 1, "
            f"but one is {list(odd)[:10]}"
        )
    if not in_range:
        return None
    whole = values <= {0, 1}
    could_be_names = whole and not repeating
    if could_be_names and any(
        label and label.form is Form.LIST and not label.items for label in labels
    ):
        lengths.add(0)
    if could_be_names and {"0", "1"} <= set(map(canonical, classes)) and lengths != {len(classes)}:
        return None
    if len(lengths) > 1:
        raise UsageError(
            f"the labels are ambiguous: lists of {'only 0 and 1' if whole else 'probabilities'} "
            f"in differing lengths ({min(lengths)} to {length}). For a number a class, give them "
            'all one length; for the classes\' numbers, write those as strings, as in ["0", "1"]'
        )
    if classes and len(classes) != length:
        raise UsageError(
            f"the labels are lists of {length} numbers, one a class, but there are "
            f"{len(classes)} classes, such as {list(classes[:3])}"
        )
    return list(classes) or [str(position) for position in range(length)]


def _numbers(items: Sequence[object]) -> list[float]:
    return [float(item) if isinstance(item, bool) else number_in(str(item)) for item in items]


def _from_vector(label: Label | None, positions: list[str]) -> Label | None:
    if not label or label.form is not Form.LIST or not label.items:
        return label
    return Label(dict(zip(positions, _numbers(label.items), strict=True)), Form.SHARES)


def _with_joined_names(labels: Labels, classes: Sequence[str], task: str | None) -> Labels:
    """Where documents have several labels, as on their review sheet, `a; b` is two."""
    names = {canonical(name) for name in (*_names(labels), *classes)}
    joined = {
        name: parts
        for name in sorted(set(map(_plain_name, labels)) - set(classes))
        if len(parts := [part for part in SEPARATOR.split(name) if part.strip()]) > 1
        and (task == "multi_label" or names.issuperset(map(canonical, parts)))
    }
    if task == "multi_label" or any(label and label.is_several for label in labels):
        return _as_lists(labels, joined)
    if len(joined) > 1 and task is None:  # one may be chance, as with "Home, Garden"
        name, parts = next(iter(joined.items()))
        raise UsageError(
            f"the labels are ambiguous: {name!r} may be one class, or several. For several, write "
            f"a list, as in {[part.strip() for part in parts]}; for one, pass ",
            Setting("task", "classify"),
        )
    return labels


def _respelt(labels: Labels, classes: Sequence[str]) -> Labels:
    """A class keeps its spelling if it has only one, and otherwise takes the canonical one."""
    spellings = defaultdict(list)
    for name in _names(labels):
        spellings[canonical(name)].append(name)
    known = {canonical(name): name for name in classes}
    chosen = {
        name: known.get(key, key if len(names) > 1 else name)
        for key, names in spellings.items()
        for name in names
    } | {name: name for name in classes}
    if all(name == spelling for name, spelling in chosen.items()):
        return labels
    return [
        label and label._replace(shares={chosen[name]: n for name, n in label.shares.items()})
        for label in labels
    ]


def _as_yes_or_no(labels: Labels, known: set[str]) -> Labels:
    """Where lists or objects only ever speak of one class, its absence is the other class."""
    named = _names([label for label in labels if not _plain_name(label)])
    if len(named) != 1:
        return labels
    no = absence_of(yes := named.pop())
    if (known and no not in known) or _names(labels) - {yes, no}:
        return labels
    shares = [label.shares.get(yes, 0.0) if label else 1.0 for label in labels]
    if min(shares) == 1 and not known:  # then there is only one class, and it is refused
        return labels
    return [
        label and Label({yes: share, no: 1 - share}, Form.SHARES)
        for label, share in zip(labels, shares, strict=True)
    ]
