"""How well a ranking of sentences, or of words, finds what decided a label, by deleting some."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from han_model.classifier import Classifier
from han_model.errors import Setting, UsageError
from han_model.runtime.threads import on_every_core
from han_model.summary.labels import choose_labels, probabilities
from han_model.summary.options import SummaryOptions
from han_model.text.batch import Batch
from han_model.text.columns import to_arrow
from han_model.text.scanner import IS_WORD

RANKINGS = ("chance", "attention", "contribution", "top_sentences", "leave_one_out")
DELETED = 3
# Half of the shortest document is left. Leaving each sentence out takes the square of the length.
FEWEST_SENTENCES, MOST_SENTENCES = 2 * DELETED, 200
WORD_RANKINGS = ("chance", "attention", "contribution", "leave_one_out")
DELETED_WORDS = 2
FEWEST_WORDS, MOST_WORDS = 2 * DELETED_WORDS, 60
_BATCH = 200  # documents
_EVERYTHING = SummaryOptions("full", top_sentences=DELETED, top_words=1)


class Ranked(NamedTuple):
    number: int  # among the texts
    label: int
    confidence: float
    spans: dict[str, list[tuple[int, int]]]  # each ranking's top few, in the order of the text


def rank_sentences(classifier: Classifier, texts: list[str]) -> Iterator[Ranked]:
    """Each text that has a label and a suitable length, under every ranking."""
    return _in_batches(_rank_sentences, classifier, texts)


def rank_words(classifier: Classifier, texts: list[str]) -> Iterator[Ranked]:
    """Likewise. Chance and leaving one out choose among all the words, not only the top ones."""
    return _in_batches(_rank_words, classifier, texts)


def _in_batches(
    rank: Callable[[Classifier, list[str], int], Iterator[Ranked]],
    classifier: Classifier,
    texts: list[str],
) -> Iterator[Ranked]:
    firsts = range(0, len(texts), _BATCH)
    batches = on_every_core(lambda first: list(rank(classifier, texts, first)), firsts)
    return itertools.chain.from_iterable(batches)


def _rank_sentences(classifier: Classifier, texts: list[str], first: int) -> Iterator[Ranked]:
    rng = np.random.default_rng(first)
    segments = classifier.segment(to_arrow(texts[first : first + _BATCH]))
    output, offsets = classifier.infer(segments.batch), segments.batch.document_offsets
    columns = classifier.summarise(segments, output, _EVERYTHING)
    sentences = columns["sentences"].flatten()
    starts, ends, attention, contribution = (
        sentences.field(name).to_numpy() for name in ("start", "end", "attention", "contribution")
    )
    labels, chosen = output.logits.argmax(1), _decide(classifier, output.logits)[1]
    for document, (low, high) in enumerate(itertools.pairwise(offsets)):
        label = int(labels[document])
        if not (FEWEST_SENTENCES <= high - low <= MOST_SENTENCES and chosen[document, label]):
            continue
        scores = {
            "chance": rng.random(high - low),
            "attention": attention[low:high],
            "contribution": contribution[low:high],
            "leave_one_out": -_leads_without_each(classifier, segments.batch, low, high, label),
        }
        tops = {name: np.argsort(-score, kind="stable") for name, score in scores.items()}
        # With several labels, the best one's sentences come first.
        tops["top_sentences"] = columns["top_sentences"][document].values.field("index").to_numpy()
        spans = {
            name: [(int(starts[low + i]), int(ends[low + i])) for i in sorted(top[:DELETED])]
            for name, top in tops.items()
        }
        yield Ranked(first + document, label, columns["confidence"][document].as_py(), spans)


def _rank_words(classifier: Classifier, texts: list[str], first: int) -> Iterator[Ranked]:
    rng = np.random.default_rng(first)
    segments = classifier.segment(to_arrow(texts[first : first + _BATCH]))
    output, offsets = classifier.infer(segments.batch), segments.batch.word_offsets()
    columns = classifier.summarise(segments, output, SummaryOptions("full"))
    words = columns["sentences"].flatten().field("words").flatten()
    every = np.stack([words.field(name).to_numpy() for name in ("start", "end")], 1)
    chosen = _decide(classifier, output.logits)[1]
    for document, (low, high) in enumerate(itertools.pairwise(offsets)):
        own = every[low:high][segments.keys[low:high] & IS_WORD > 0].tolist()
        label, text = int(output.best[document, 0]), texts[first + document]
        is_labelled = chosen[document, label] and columns["label"][document].is_valid
        if not (FEWEST_WORDS <= len(own) <= MOST_WORDS and is_labelled):
            continue
        logits = _logits_of_batch(classifier, [_without(text, [span]) for span in own])
        tops = columns["top_words"][document].as_py()
        decisive = sorted(tops, key=lambda word: -word["contribution"])
        orders = {
            "chance": rng.permutation(own).tolist(),
            "attention": [(word["start"], word["end"]) for word in tops],
            "contribution": [(word["start"], word["end"]) for word in decisive],
            "leave_one_out": [own[n] for n in _leads(classifier, logits, label).argsort()],
        }
        spans = {name: sorted(map(tuple, order[:DELETED_WORDS])) for name, order in orders.items()}
        yield Ranked(first + document, label, columns["confidence"][document].as_py(), spans)


def measure_faithfulness(classifier: Classifier, texts: list[str]) -> dict[str, Any]:
    """For each ranking, what cutting its top few out of the text does to the label.

    The sentences of long texts are at the top level, and the words of short ones under `words`.
    """
    if classifier.checkpoint.scored:
        raise UsageError(Setting("faithfulness"), " counts changed labels, so it is not for scores")
    sentences = _deleting(classifier, texts, list(rank_sentences(classifier, texts)), RANKINGS)
    words = _deleting(classifier, texts, list(rank_words(classifier, texts)), WORD_RANKINGS)
    return {"sampled": len(texts), **sentences, "words": words}


def _deleting(
    classifier: Classifier, texts: list[str], ranked: list[Ranked], rankings: Iterable[str]
) -> dict[str, Any]:
    own, rows = (np.arange(len(ranked)), [one.label for one in ranked]), []
    for name in rankings if ranked else ():
        shortened = [_without(texts[one.number], one.spans[name]) for one in ranked]
        left, kept = (array[own] for array in _decide(classifier, _logits(classifier, shortened)))
        flipped = float(1 - kept.mean())
        lost = float(np.mean([one.confidence for one in ranked] - left))
        rows.append({"ranking": name, "labels_flipped": flipped, "confidence_lost": lost})
    return {"documents": len(ranked), "rankings": rows}


def sample(texts: Iterable[str], size: int) -> list[str]:
    """A uniform sample in one pass, since a corpus is often sorted by label."""
    rng, kept = random.Random(0), []
    for seen, text in enumerate(texts):
        if seen < size:
            kept.append(text)
        elif (place := rng.randrange(seen + 1)) < size:
            kept[place] = text
    return kept


def _decide(classifier: Classifier, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    model = classifier.checkpoint
    scores = probabilities(logits, model.multi_label)
    return scores, choose_labels(scores, model.multi_label, model.calibration)


def _leads_without_each(
    classifier: Classifier, batch: Batch, low: int, high: int, label: int
) -> np.ndarray:
    size = high - low
    others = low + np.nonzero(~np.eye(size, dtype=bool))[1]
    shortened = batch.take_sentences(others, np.arange(size + 1) * (size - 1))
    logits = classifier.infer(shortened, with_reasons=False).logits
    return _leads(classifier, logits, label)


def _leads(classifier: Classifier, logits: np.ndarray, label: int) -> np.ndarray:
    if classifier.checkpoint.multi_label:
        return logits[:, label]
    return logits[:, label] - np.delete(logits, label, 1).max(1)


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    edges = [0, *itertools.chain(*spans), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _logits(classifier: Classifier, texts: list[str]) -> np.ndarray:
    batches = (texts[first : first + _BATCH] for first in range(0, len(texts), _BATCH))
    return np.vstack(list(on_every_core(lambda one: _logits_of_batch(classifier, one), batches)))


def _logits_of_batch(classifier: Classifier, texts: list[str]) -> np.ndarray:
    return classifier.infer(classifier.segment(to_arrow(texts)).batch, with_reasons=False).logits
