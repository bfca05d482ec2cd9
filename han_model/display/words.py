"""Which of a document's top words decided it, and how to say so in plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

Word = Mapping[str, Any]  # an item of `top_words`
NEGLIGIBLE = 0.1  # of the strongest word's contribution


def decisive_words(top_words: Sequence[Word] | None, scored: bool = False) -> list[Word]:
    """Those that speak for the label, strongest first, and then those against it.

    A score is decided as much by what pulls it down. Words that hardly count are left out. Rows
    from before words had a contribution keep their order, which is that of attention.
    """
    words = list(top_words or ())
    if not words or words[0].get("contribution") is None:
        return words
    words.sort(key=lambda word: -abs(word["contribution"]))
    least = NEGLIGIBLE * abs(words[0]["contribution"])
    words = [word for word in words if abs(word["contribution"]) >= least]
    return words if scored else sorted(words, key=lambda word: word["contribution"] < 0)


def describe_words(top_words: Sequence[Word] | None, scored: bool = False) -> str:
    """The decisive words on one line: "stolen (+2.31), card (+0.42), phone (-0.80)"."""
    words = decisive_words(top_words, scored)
    return ", ".join(describe_word(word["text"], word.get("contribution")) for word in words)


def describe_word(text: str, contribution: float | None) -> str:
    return text if contribution is None else f"{text} ({contribution:+.2f})"
