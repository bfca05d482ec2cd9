"""Putting the report together."""

import base64
import hashlib
import os
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from markupsafe import Markup

from han_model.display.page import render
from han_model.errors import UsageError
from pipeline.formats.records import printable
from pipeline.output.folder import SUCCESS, Folder
from pipeline.report import charts
from pipeline.report.documents import Document, sample_documents
from pipeline.report.survey import Night, Survey
from pipeline.report.words import MOST_CLASSES, Words
from pipeline.storage import read_bytes, store_for

_PACKAGE = "pipeline.report"
_LABELS_LISTED, _LABELS_CHARTED = 100, 10
_RUNS_CHARTED, _RUNS_LISTED = 400, 100
_DOCUMENT_BYTES = 3_000_000  # of a page that stays under 5 MB


class _Trend(NamedTuple):
    title: str
    latest: float
    chart: Markup


def make_report(
    output: str | os.PathLike[str], words: Sequence[str] = (), by: str | None = None
) -> str:
    """The page for an output folder. `words` and `by` are --word and --by."""
    path = os.fspath(output)
    folder = Folder(store_for(path).canonical(path))
    survey = _survey(folder, path)
    labels = [label for label, _ in survey.total.labels.most_common(_LABELS_LISTED)]
    nights = [night for night in survey.nights if night.rows][-_RUNS_CHARTED:]
    script = (files(_PACKAGE) / "templates/report.js").read_text("utf-8")
    return render(
        "report.html",
        _PACKAGE,
        title=printable(folder.path.rpartition("/")[2]),
        finished=_is_finished(folder),
        survey=survey,
        nights=survey.nights,
        listed=_RUNS_LISTED,
        labels=labels,
        histogram=charts.histogram(survey.confidence.tolist()) if nights else None,
        trends=list(_trends(survey, nights, labels)) if len(nights) > 1 else [],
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
    if not survey or not (survey.nights or folder.run_ids()):
        raise UsageError(f"there are no labels in {path}: give the --output of `han label`")
    return survey


def _is_finished(folder: Folder) -> bool:
    try:
        read_bytes(folder / SUCCESS)
    except FileNotFoundError:
        return False
    return True


def _trends(survey: Survey, nights: list[Night], labels: list[str]) -> Iterator[_Trend]:
    validation = survey.latest.get("drift", {}).get("baselines", {}).get("validation", {})
    one_day = nights[0].started.date() == nights[-1].started.date()
    dates = [f"{n.started:%H:%M}" if one_day else f"{n.started.day} {n.started:%b}" for n in nights]

    def trend(title: str, values: list[float], baseline: float | None, *key: str | None) -> _Trend:
        marked = [key in [(s["measure"], s["label"]) for s in night.news] for night in nights]
        return _Trend(title, values[-1], charts.trend(values, marked, dates, baseline))

    shifted = {shift["label"] for night in nights for shift in night.news}
    for label in sorted(labels, key=lambda label: label not in shifted)[:_LABELS_CHARTED]:
        shares, baseline = [n.share(label) for n in nights], validation.get("label_shares", {})
        yield trend(f"Share of {label}", shares, baseline.get(label), "label_share", label)
    for title, name in ("Mean confidence", "confidence"), ("Unknown words", "unknown_share"):
        yield trend(title, [n.mean(name) for n in nights], validation.get(name), name, None)


def _words(
    folder: Folder, survey: Survey, labels: list[str], chosen: list[str], by: str | None
) -> dict[str, Any] | None:
    names = survey.schema.names
    if "top_words" not in names:
        if chosen or by:
            raise UsageError("--word and --by need top_words, which --attention none leaves out")
        return None
    column = "label" if by is None else f"input_{by}" if f"input_{by}" in names else by
    if column not in names:
        kept = ", ".join(names[names.index("unknown_share") + 1 :]) or "none"
        raise UsageError(f"the labels have no field {by!r} (kept: {kept}): label with --keep {by}")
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
