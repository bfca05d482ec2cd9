"""The paper's figure for one document, as data that a page or a terminal can draw."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from han_model.display.words import decisive_words

SHADES = 5  # the levels of highlight that a word's attention is rounded to
_SPACE = re.compile(r"(?:\s|<br\s*/?>)+", re.IGNORECASE)

Row = Mapping[str, Any]  # the columns of `labels/`


class Piece(NamedTuple):
    text: str
    shade: int = 0  # up to SHADES
    contribution: float | None = None  # of a decisive word


class Line(NamedTuple):
    """A sentence; or text with no weights, which has no pieces if the text itself is missing."""

    pieces: list[Piece]
    contribution: float | None = None
    attention: float | None = None
    bar: float = 0.0  # from -1 to 1
    ranks: tuple[str, ...] = ()  # its places in `top_sentences`, by label if there are several


class Figure(NamedTuple):
    name: str | None
    verdict: str
    confidence: float | None
    likeliest: str | None  # the label that the confidence is of
    favoured: str | None  # what a positive contribution speaks for
    opposed: str | None
    lines: list[Line]
    words: list[Piece]  # the decisive ones


class _Word(NamedTuple):
    start: int
    end: int
    weight: float
    contribution: float | None


def draw(row: Row, text: str | None, name: str | None = None, longest: int | None = None) -> Figure:
    """Shows as much as the row holds. `longest` bounds the characters of a line."""
    scores, decisive = row["scores"], decisive_words(row.get("top_words"), "score" in row)
    likeliest = favoured = scores[0]["label"] if scores else None
    opposed = scores[1]["label"] if len(scores) > 1 else None
    verdict = "no label" if row["label"] is None else row["label"]
    if row.get("labels") is not None:
        verdict, opposed = ", ".join(row["labels"]) or "no label", f"not {favoured}"
    if "score" in row:
        verdict = "no score" if row["score"] is None else f"score {row['score']:.3g}"
        favoured, opposed = "higher", "lower"
    terms = {word["start"]: word.get("contribution") for word in decisive}
    lines = list(_lines(row, text, terms, longest))
    words = [
        Piece(_clip(word["text"], longest and longest // 20), 0, word.get("contribution"))
        for word in decisive
    ]
    return Figure(name, verdict, row["confidence"], likeliest, favoured, opposed, lines, words)


def _lines(
    row: Row, text: str | None, decisive: dict[int, float | None], longest: int | None
) -> Iterator[Line]:
    """`decisive` has the contributions of words, by where they start."""
    tops = row.get("top_sentences") or []
    if row.get("sentences") and text is not None:
        sentences = dict(enumerate(row["sentences"]))
        weighed = [
            (word, word["attention"] * sentence["attention"])
            for sentence in row["sentences"]
            for word in sentence["words"]
        ]
    else:
        # With several labels, a sentence is drawn with its contribution to the best of them.
        listed = [*reversed(tops), *(row.get("opposing_sentences") or [])]
        sentences = {one["index"]: one for one in listed}
        weighed = [(word, word["attention"]) for word in row.get("top_words") or []]
    words = sorted(
        _Word(word["start"], word["end"], weight, decisive.get(word["start"]))
        for word, weight in weighed
    )
    heaviest = max((word.weight for word in words), default=0) or 1
    widest = max((abs(sentence["contribution"]) for sentence in sentences.values()), default=0) or 1
    waiting, ranks = words[::-1], _ranks(tops)

    def pieces(start: int, source: str) -> list[Piece]:
        """Lines come in the order of the text, so each word is looked at once."""
        shown, found, at = _clip(source, longest), [], 0
        while waiting and waiting[-1].start < start + len(source):
            word = waiting.pop()
            shade = int(SHADES * word.weight / heaviest + 0.25)
            is_marked = shade or word.contribution is not None
            if is_marked and word.start >= start and word.end - start <= len(shown):
                found.append(Piece(shown[at : word.start - start]))
                at = word.end - start
                found.append(Piece(shown[word.start - start : at], shade, word.contribution))
        found.append(Piece(shown[at:]))
        return [piece._replace(text=one_line(piece.text)) for piece in found if piece.text]

    def between(start: int, end: int | None) -> Line:
        return Line([] if text is None else pieces(start, text[start:end]))

    following = done = 0
    for index, sentence in sorted(sentences.items()):
        if index > following:
            yield between(done, sentence["start"])
        start, done, following = sentence["start"], sentence["end"], index + 1
        source = sentence["text"] if "text" in sentence else (text or "")[start:done]
        term, attention = sentence["contribution"], sentence["attention"]
        yield Line(pieces(start, source), term, attention, term / widest, ranks.get(index, ()))
    if following < row["sentence_count"]:
        yield between(done, None)


def _ranks(tops: list[Row]) -> dict[int, tuple[str, ...]]:
    ranks: dict[int, tuple[str, ...]] = {}
    places: dict[str | None, int] = {}
    for top in tops:
        label = top.get("label")
        place = places[label] = places.get(label, 0) + 1
        rank = str(place) if label is None else f"{place} {label}"
        ranks[top["index"]] = (*ranks.get(top["index"], ()), rank)
    return ranks


def one_line(text: str) -> str:
    return _SPACE.sub(" ", text)


def _clip(text: str, longest: int | None) -> str:
    return text if longest is None or len(text) <= longest else text[:longest] + "…"


def percent(share: float) -> str:
    """Rounding must not claim certainty, or that something never happens."""
    if 0.9995 <= share < 1:
        return ">99.9%"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
