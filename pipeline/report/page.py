"""Putting the report together."""

import base64
import hashlib
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.resources import files
from typing import Any, NamedTuple

from markupsafe import Markup

from han_model.display.page import render
from han_model.errors import Setting, UsageError
from pipeline.formats.values import printable
from pipeline.output.folder import SUCCESS, Folder
from pipeline.output.schema import columns_of
from pipeline.report import charts
from pipeline.report.documents import LONGEST_UNSEEN, Document, sample_documents
from pipeline.report.origins import Origin, origins
from pipeline.report.rejects import Rejects
from pipeline.report.survey import RunSummary, Survey, schema_of
from pipeline.report.words import MOST_CLASSES, Words
from pipeline.storage import store_for

_PACKAGE = "pipeline.report"
# More than these would not be read, and would swell the page.
_LABELS_LISTED, _LABELS_CHARTED = 100, 10
_RUNS_CHARTED, _RUNS_LISTED = 400, 100
_SHIFTS_NAMED = 6
_DOCUMENT_BYTES = 3_000_000  # of a page that stays under 5 MB


class _Trend(NamedTuple):
    title: str
    latest: float
    chart: charts.Chart


class _Part(NamedTuple):
    """What the page says about one model."""

    survey: Survey
    labels: list[str]
    histogram: charts.Chart | None
    trends: list[_Trend]
    origins: list[tuple[list[Origin], int]]  # for the latest run's first few shifts
    words: dict[str, Any] | None
    cards: list[tuple[Document, Markup]]


def make_report(
    output: str | os.PathLike[str], words: Sequence[str] = (), by: str | None = None
) -> str:
    """The page for an output folder. It shows the attention of `words`, split `by` a field."""
    path = os.fspath(output)
    folder = Folder(store_for(path).canonical(path))
    try:
        records, models = folder.records(), columns_of(schema_of(folder)).models
    except NotADirectoryError:
        records, models = {}, {}
    if not (records or models):
        raise UsageError(f"there are no labels in {path}: give a labelling job's output folder")
    surveys = [Survey(folder, records, model) for model in models or [""]]
    # A model's columns outlast its rows.
    surveys = [survey for survey in surveys if survey.groups] or surveys[:1]
    chosen = list(map(printable, words))
    if (chosen or by) and not any("top_words" in survey.columns for survey in surveys):
        raise UsageError(Setting("attention", "none"), " has left out the words of these labels")
    script = (files(_PACKAGE) / "templates/report.js").read_text("utf-8")
    return render(
        "report.html",
        _PACKAGE,
        title=printable(folder.path.rpartition("/")[2]),
        finished=folder.has(SUCCESS),
        parts=[_part(survey, chosen, by, _DOCUMENT_BYTES // len(surveys)) for survey in surveys],
        rejects=Rejects(folder, records),
        listed=_RUNS_LISTED,
        shifts_named=_SHIFTS_NAMED,
        longest_unseen=LONGEST_UNSEEN,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _part(survey: Survey, words: list[str], by: str | None, room: int) -> _Part:
    labels = [label for label, _ in survey.total.labels.most_common(_LABELS_LISTED)]
    runs = [run for run in survey.runs if run.tally.counts["labelled"]][-_RUNS_CHARTED:]
    news = runs[-1].news[:_SHIFTS_NAMED] if runs and runs[-1] is survey.runs[-1] else []
    return _Part(
        survey,
        labels,
        charts.histogram(survey.confidence.tolist()) if runs else None,
        list(_trends(survey, runs, labels)) if len(runs) > 1 else [],
        [origins(survey, runs[-1].run_id, shift) for shift in news],
        _words(survey, labels, words, by) if runs and "top_words" in survey.columns else None,
        _cards(sample_documents(survey, labels), room),
    )


def _trends(survey: Survey, runs: list[RunSummary], labels: list[str]) -> Iterator[_Trend]:
    validation = survey.latest.get("drift", {}).get("baselines", {}).get("validation", {})
    dates = _dates([run.started for run in runs])

    def trend(title: str, values: list[float], baseline: float | None, *key: str | None) -> _Trend:
        marked = [key in [(s["measure"], s["label"]) for s in run.news] for run in runs]
        return _Trend(title, values[-1], charts.trend(values, marked, dates, baseline))

    shifted = {shift["label"] for run in runs for shift in run.news}
    for label in sorted(labels, key=lambda label: label not in shifted)[:_LABELS_CHARTED]:
        shares, baseline = [n.tally.share(label) for n in runs], validation.get("label_shares", {})
        yield trend(f"Share of {label}", shares, baseline.get(label), "label_share", label)
    for title, name in ("Mean confidence", "confidence"), ("Unknown words", "unknown_share"):
        yield trend(title, [n.tally.mean(name) for n in runs], validation.get(name), name, None)


def _dates(times: list[datetime]) -> list[str]:
    """In the coarsest form that tells the ends of the axis from its middle."""
    named = {times[0], times[len(times) // 2], times[(len(times) - 1) // 2], times[-1]}
    if times[0].date() != times[-1].date():
        return [f"{time.day} {time:%b}" for time in times]
    by_minute = len({f"{time:%H:%M}" for time in named}) == len(named) > 1
    return [f"{time:%H:%M}" if by_minute else f"{time:%H:%M:%S}" for time in times]


def _words(survey: Survey, labels: list[str], chosen: list[str], by: str | None) -> dict[str, Any]:
    column = survey.columns["label"] if by is None else survey.kept.get(by, by)
    if column not in survey.schema.names:
        kept = ", ".join(survey.kept.values()) or "none"
        cause = f"the labels have no field {by!r} (kept: {kept}): label with "
        raise UsageError(cause, Setting("keep", by))
    words = Words(survey, column)
    telling = words.telling(labels[:MOST_CLASSES])
    spread = words.spread([*chosen, *(word for found in telling.values() for word, _ in found)])
    return {"documents": words.documents, "by": by or "label", "telling": telling, "spread": spread}


def _cards(documents: list[Document], room: int) -> list[tuple[Document, Markup]]:
    """As many as there is room for."""
    cards = []
    for document in documents:
        card = render("document.html", _PACKAGE, document=document)
        if (size := len(card.encode())) <= room:
            cards.append((document, Markup(card)))
            room -= size
    return cards
