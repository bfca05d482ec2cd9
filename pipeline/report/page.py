"""Putting the report together."""

import base64
import hashlib
import os
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from markupsafe import Markup

from han_model.display.page import render
from han_model.errors import Setting, UsageError
from pipeline.formats.values import printable
from pipeline.output.folder import SUCCESS, Folder
from pipeline.report import charts
from pipeline.report.documents import Document, sample_documents
from pipeline.report.survey import RunSummary, Survey
from pipeline.report.words import MOST_CLASSES, Words
from pipeline.storage import store_for

_PACKAGE = "pipeline.report"
# More than these would not be read, and would swell the page.
_LABELS_LISTED, _LABELS_CHARTED = 100, 10
_RUNS_CHARTED, _RUNS_LISTED = 400, 100
_DOCUMENT_BYTES = 3_000_000  # of a page that stays under 5 MB


class _Trend(NamedTuple):
    title: str
    latest: float
    chart: charts.Chart


def make_report(
    output: str | os.PathLike[str], words: Sequence[str] = (), by: str | None = None
) -> str:
    """The page for an output folder. It shows the attention of `words`, split `by` a field."""
    path = os.fspath(output)
    folder = Folder(store_for(path).canonical(path))
    survey = _survey(folder, path)
    labels = [label for label, _ in survey.total.labels.most_common(_LABELS_LISTED)]
    runs = [run for run in survey.runs if run.tally.counts["labelled"]][-_RUNS_CHARTED:]
    script = (files(_PACKAGE) / "templates/report.js").read_text("utf-8")
    return render(
        "report.html",
        _PACKAGE,
        title=printable(folder.path.rpartition("/")[2]),
        finished=folder.has(SUCCESS),
        survey=survey,
        runs=survey.runs,
        listed=_RUNS_LISTED,
        labels=labels,
        histogram=charts.histogram(survey.confidence.tolist()) if runs else None,
        trends=list(_trends(survey, runs, labels)) if len(runs) > 1 else [],
        words=_words(folder, survey, labels, list(map(printable, words)), by),
        cards=_cards(sample_documents(folder, survey, labels)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _survey(folder: Folder, path: str) -> Survey:
    try:
        survey = Survey(folder)
    except NotADirectoryError:
        survey = None
    if not survey or not (survey.runs or folder.run_ids()):
        raise UsageError(f"there are no labels in {path}: give a labelling job's output folder")
    return survey


def _trends(survey: Survey, runs: list[RunSummary], labels: list[str]) -> Iterator[_Trend]:
    validation = survey.latest.get("drift", {}).get("baselines", {}).get("validation", {})
    one_day = runs[0].started.date() == runs[-1].started.date()
    dates = [f"{n.started:%H:%M}" if one_day else f"{n.started.day} {n.started:%b}" for n in runs]

    def trend(title: str, values: list[float], baseline: float | None, *key: str | None) -> _Trend:
        marked = [key in [(s["measure"], s["label"]) for s in run.news] for run in runs]
        return _Trend(title, values[-1], charts.trend(values, marked, dates, baseline))

    shifted = {shift["label"] for run in runs for shift in run.news}
    for label in sorted(labels, key=lambda label: label not in shifted)[:_LABELS_CHARTED]:
        shares, baseline = [n.tally.share(label) for n in runs], validation.get("label_shares", {})
        yield trend(f"Share of {label}", shares, baseline.get(label), "label_share", label)
    for title, name in ("Mean confidence", "confidence"), ("Unknown words", "unknown_share"):
        yield trend(title, [n.tally.mean(name) for n in runs], validation.get(name), name, None)


def _words(
    folder: Folder, survey: Survey, labels: list[str], chosen: list[str], by: str | None
) -> dict[str, Any] | None:
    names = survey.schema.names
    if "top_words" not in names:
        if chosen or by:
            raise UsageError(
                Setting("attention", "none"), " has left out the words of these labels"
            )
        return None
    column = "label" if by is None else survey.kept.get(by, by)
    if column not in names:
        kept = ", ".join(dict.fromkeys(survey.kept.values())) or "none"
        cause = f"the labels have no field {by!r} (kept: {kept}): label with "
        raise UsageError(cause, Setting("keep", by))
    words = Words(folder, survey.groups, column)
    telling = words.telling(labels[:MOST_CLASSES])
    spread = words.spread([*chosen, *(word for found in telling.values() for word, _ in found)])
    return {"documents": words.documents, "by": by or "label", "telling": telling, "spread": spread}


def _cards(documents: list[Document]) -> list[tuple[Document, Markup]]:
    """As many as there is room for."""
    cards, room = [], _DOCUMENT_BYTES
    for document in documents:
        card = render("document.html", _PACKAGE, document=document)
        if (size := len(card.encode())) <= room:
            cards.append((document, Markup(card)))
            room -= size
    return cards
