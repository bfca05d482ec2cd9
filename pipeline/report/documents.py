"""The documents that the page shows: the least confident, a random few, and one of each label."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from han_model.display.figure import Figure, draw
from pipeline.output.folder import Folder
from pipeline.output.schema import SCORE
from pipeline.report.row_groups import Group, read_rows, these_groups
from pipeline.report.survey import Place, Survey

_RANDOM = 200  # with the others, about as many as the page has room for
_LONGEST_LINE, _LONGEST_NAME = 1200, 200
_COLUMNS = "id source label labels confidence scores top_sentences top_words sentence_count"


class Document(NamedTuple):
    figure: Figure
    labels: list[str]
    source: str
    run_id: str
    doubtful: bool


def sample_documents(folder: Folder, survey: Survey, labels: Sequence[str]) -> list[Document]:
    """The kinds take turns, so that each has had its share if the page fills up."""
    doubtful = [place for _, place in survey.least_confident]
    firsts = [survey.first_of_label[label] for label in labels if label in survey.first_of_label]
    mixed = itertools.chain(*itertools.zip_longest(_at_random(survey.groups), doubtful, firsts))
    order = [place for place in dict.fromkeys(mixed) if place]
    by_group: dict[Group, list[int]] = defaultdict(list)
    for group, row in order:
        by_group[group].append(row)

    text_column, found = _text_column(survey), {}
    # In a small folder, the lowest hundred would be most of it.
    doubts = set(doubtful[: max(1, survey.total.counts["labelled"] // 10)])
    for group, file in these_groups(folder, by_group):
        columns = _COLUMNS.split() + ([text_column] if text_column else [])
        columns += [SCORE] if _is_scored(survey) else []
        for number, row in read_rows(file, group, columns, by_group[group]):
            place, text = Place(group, number), row.get(text_column or "")
            if row.get(SCORE) is None:  # the folder may hold a classification model's rows too
                row.pop(SCORE, None)
            figure = draw(row, text, row["id"][:_LONGEST_NAME], _LONGEST_LINE)
            if (given := row.get("labels")) is None:
                given = [] if row["label"] is None else [row["label"]]
            found[place] = Document(figure, given, row["source"], group.run_id, place in doubts)

    return [found[place] for place in order]


def _at_random(groups: Sequence[Group]) -> list[Place]:
    ends = np.cumsum([0, *(group.rows for group in groups)])
    rows = np.random.default_rng(0).choice(ends[-1], min(_RANDOM, ends[-1]), replace=False)
    owners = ends.searchsorted(rows, "right") - 1
    return [Place(groups[n], int(row - ends[n])) for n, row in zip(owners, rows, strict=True)]


def _is_scored(survey: Survey) -> bool:
    """Whether `score` is a model's column, and not a kept field's."""
    kept = [name.partition(":")[0] for name in survey.latest.get("settings", {}).get("keep", [])]
    return SCORE in survey.schema.names and (SCORE not in kept or survey.kept[SCORE] != SCORE)


def _text_column(survey: Survey) -> str | None:
    """The kept field that the offsets count in, if there is one."""
    fields = survey.latest.get("settings", {}).get("text_fields", ["text"])
    column = survey.kept.get(fields[0]) if len(fields) == 1 else None
    return column if column and survey.schema.field(column).type == "string" else None
