"""The documents that the page shows: the least and the most confident, and a random few."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from han_model.display.figure import Figure, draw, one_line
from pipeline.output.schema import SCORE
from pipeline.report.row_groups import Group, read_rows, these_groups
from pipeline.report.survey import Place, Survey

_RANDOM = 200  # with the others, about as many as the page has room for
_LONGEST_LINE, _LONGEST_NAME = 1200, 200
LONGEST_UNSEEN = 50_000  # characters: the different words of a book's first hundred pages or so
_DRAWN = (
    "label labels confidence score scores top_sentences opposing_sentences top_words sentence_count"
)


class Document(NamedTuple):
    figure: Figure
    labels: list[str]
    source: str
    run_id: str
    kinds: list[str]  # of "doubtful", "sure" and "surest_of_label"
    unseen: str  # for the search: each word, once, that the figure's lines are too short for


def sample_documents(survey: Survey, labels: Sequence[str]) -> list[Document]:
    """The kinds take turns, so that each has had its share if the page fills up."""
    # In a small folder, the lowest hundred would be most of it.
    tenth = max(1, survey.total.counts["labelled"] // 10)
    surest = survey.surest_of_label
    kinds = {
        "doubtful": [place for _, place in survey.least_confident[:tenth]],
        "sure": [place for _, place in survey.most_confident[:tenth]],
        "surest_of_label": [surest[label][1] for label in labels if label in surest],
    }
    mixed = itertools.chain(*itertools.zip_longest(_at_random(survey.groups), *kinds.values()))
    order = [place for place in dict.fromkeys(mixed) if place]
    by_group: dict[Group, list[int]] = defaultdict(list)
    for group, row in order:
        by_group[group].append(row)

    columns = {"id": "id", "source": "source", **survey.named(*_DRAWN.split()), **_text(survey)}
    found = {}
    for group, file in these_groups(survey.folder, by_group):
        for number, row in read_rows(file, group, columns, by_group[group]):
            place = Place(group, number)
            own = [kind for kind, places in kinds.items() if place in places]
            found[place] = _document(row, group.run_id, own)
    return [found[place] for place in order]


def _document(row: dict[str, Any], run_id: str, kinds: list[str]) -> Document:
    if row.get(SCORE) is None:  # the folder may hold a classification model's rows too
        row.pop(SCORE, None)
    figure = draw(row, text := row.get("text"), row["id"][:_LONGEST_NAME], _LONGEST_LINE)
    if (given := row.get("labels")) is None:
        given = [] if row["label"] is None else [row["label"]]
    if text is None:
        quoted = (row.get(name) or [] for name in ("top_sentences", "opposing_sentences"))
        text = " ".join(sentence["text"] for sentence in itertools.chain(*quoted))
    return Document(figure, given, row["source"], run_id, kinds, _unseen(text, figure))


def _unseen(text: str, figure: Figure) -> str:
    lines = ["".join(piece.text for piece in line.pieces) for line in figure.lines]
    if not any(line.endswith("…") for line in lines):
        return ""
    shown = set(" ".join(lines).split())
    words = dict.fromkeys(one_line(text).split())
    return " ".join(word for word in words if word not in shown)[:LONGEST_UNSEEN]


def _at_random(groups: Sequence[Group]) -> list[Place]:
    ends = np.cumsum([0, *(group.rows for group in groups)])
    rows = np.random.default_rng(0).choice(ends[-1], min(_RANDOM, ends[-1]), replace=False)
    owners = ends.searchsorted(rows, "right") - 1
    return [Place(groups[n], int(row - ends[n])) for n, row in zip(owners, rows, strict=True)]


def _text(survey: Survey) -> dict[str, str]:
    """The kept field that the offsets count in, if there is one."""
    fields = survey.latest.get("settings", {}).get("text_fields", ["text"])
    column = survey.kept.get(fields[0]) if len(fields) == 1 else None
    return {"text": column} if column and survey.schema.field(column).type == "string" else {}
