"""Each class's telling words, and how a word's attention is spread, from a sample of rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from han_model.display.words import NEGLIGIBLE
from han_model.errors import UsageError
from pipeline.monitoring.counts import frequencies
from pipeline.report.row_groups import read, these_groups
from pipeline.report.survey import Survey

# A word's share of its document's attention. Each bin is twice as wide as the one before.
EDGES = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32)
MOST_CLASSES = 24
# These bound the time and the memory, whatever the folder's size.
_ROWS_READ, _WORDS_KEPT = 2_000_000, 2_000_000
_TELLING, _COMMON, _LONGEST = 12, 100, 40  # words a label, words in the menu, characters a word


class Words:
    """`by` names the column whose values are the classes of `spread`."""

    def __init__(self, survey: Survey, by: str) -> None:
        groups, columns = survey.groups, {**survey.named("label", "top_words"), "by": by}
        # Whole row groups are read, since the head of a sorted file holds only one label.
        rng, total = np.random.default_rng(0), sum(group.rows for group in groups)
        count = math.ceil(len(groups) * min(1, _ROWS_READ / total))
        chosen = [groups[n] for n in rng.choice(len(groups), count, replace=False)]
        rows_read, documents, words = sum(group.rows for group in chosen), [], []
        for group, file in these_groups(survey.folder, chosen):
            rows = read(file, group, columns)
            each = max(pc.mean(pc.list_value_length(rows["top_words"])).as_py() or 0, 1)
            rows = rows.filter(rng.random(len(rows)) < _WORDS_KEPT / each / rows_read)
            documents.append(pa.table({"label": rows["label"], "by": _as_text(rows["by"], by)}))
            tops = pc.list_flatten(rows["top_words"])
            owners = documents[-1].take(pc.list_parent_indices(rows["top_words"]))
            bins = np.searchsorted(EDGES, pc.struct_field(tops, "attention").to_numpy(), "right")
            owners = owners.append_column("word", _spelling(pc.struct_field(tops, "text")))
            # A score's words have a side of the scale, not of the label.
            owners = owners.append_column("support", _support(tops, "score" not in survey.columns))
            owners = owners.append_column("bin", pa.array(bins.astype(np.int8)))
            owners = owners.append_column("count", pa.array(np.ones(len(owners), np.int64)))
            words.append(self._totals(owners, "label", "by", "word", "bin"))
        self._documents, self._words = pa.concat_tables(documents), pa.concat_tables(words)
        self.documents = len(self._documents)

    def telling(self, labels: Sequence[str]) -> dict[str, list[tuple[str, float]]]:
        """The words that lean most surely to each label, with the share of its documents.

        Those that come with a label but do little for it are left out.
        """
        pairs = self._totals(self._words, "label", "word")
        overall = self._totals(pairs, "word")
        sizes, found = frequencies(self._documents["label"]), {}
        for label in filter(sizes.__contains__, labels):
            own = pairs.filter(pc.field("label") == label)
            inside = own["count"].to_numpy()
            anywhere = overall["count"].take(pc.index_in(own["word"], overall["word"])).to_numpy()
            score = _leaning(inside, sizes[label], anywhere - inside, self.documents - sizes[label])
            support = own["support"].to_numpy() / inside
            surest = np.lexsort((-inside, -score))[: 2 * _TELLING]
            least = NEGLIGIBLE * support[surest].max(initial=0)
            found[label] = [
                (own["word"][n].as_py(), inside[n] / sizes[label])
                for n in surest
                if score[n] > 0 and support[n] >= least
            ][:_TELLING]
        return {label: words for label, words in found.items() if words}

    def spread(self, first: Sequence[str]) -> dict[str, Any]:
        """For these words and the commonest, the documents of each class in each attention bin."""
        sizes = frequencies(self._documents["by"])
        classes = sorted(sorted(sizes, key=lambda name: -sizes[name])[:MOST_CLASSES], key=_in_order)
        common = self._totals(self._words, "word").sort_by([("count", "descending")])[:_COMMON]
        words = _spelling(pa.array(first, pa.string())).to_pylist() + common["word"].to_pylist()
        counts = {word: np.zeros((len(classes), len(EDGES) + 1), int) for word in words}
        rows = self._words.filter(pc.field("word").isin(pa.array(words, pa.string())))
        rows = rows.filter(pc.field("by").isin(pa.array(classes, pa.string())))
        for row in self._totals(rows, "word", "by", "bin").to_pylist():
            counts[row["word"]][classes.index(row["by"]), row["bin"]] = row["count"]
        return {
            "edges": EDGES,
            "classes": [[name, sizes[name]] for name in classes],
            "left_out": len(sizes) - len(classes),
            "words": [[word, table.tolist()] for word, table in counts.items()],
        }

    @staticmethod
    def _totals(rows: pa.Table, *keys: str) -> pa.Table:
        sums = [("count", "sum"), ("support", "sum")]
        totals = rows.group_by(keys, use_threads=False).aggregate(sums)
        return totals.rename_columns({"count_sum": "count", "support_sum": "support"})


def _support(tops: pa.ChunkedArray, for_label: bool) -> pa.Array:
    """What each word does for its document's label. Where that is not known, all do the same."""
    if for_label and "contribution" in tops.type.names:
        return pc.struct_field(tops, "contribution").fill_null(1).cast(pa.float64())
    return pa.array(np.ones(len(tops)))


def _spelling(words: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_slice_codeunits(words, 0, _LONGEST))


def _as_text(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    try:
        return pc.utf8_slice_codeunits(column.cast(pa.string()), 0, 200)
    except pa.ArrowException:
        raise UsageError(
            f"{name!r} holds {column.type}; only a plain field can split words"
        ) from None


def _leaning(inside: np.ndarray, size: int, outside: np.ndarray, others: int) -> np.ndarray:
    """The log odds ratio over its standard error, so that neither rare nor common words win."""
    cells = 0.5 + np.maximum([inside, size - inside, outside, others - outside], 0)
    if not others:
        return cells[0]
    return np.log(cells[0] * cells[3] / (cells[1] * cells[2])) / np.sqrt((1 / cells).sum(0))


def _in_order(name: str) -> tuple[float, str]:
    """Ratings go by value, so that 10 follows 9."""
    try:
        return np.nan_to_num(float(name)), name
    except ValueError:
        return math.inf, name
