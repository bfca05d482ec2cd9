"""From the network's output to Arrow columns: labels, scores, and the reasons for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.checkpoint import Checkpoint
from han_model.summary import selection
from han_model.summary.columns import lists, numbers, strings, structs
from han_model.summary.options import SummaryOptions
from han_model.text.batch import offsets_of, ranges
from han_model.text.characters import utf8_arrays
from han_model.text.segmenter import Segments

_TOP_SCORES = 5


class Reading(NamedTuple):
    """The network's output for a batch, with logits and evidence in calibrated log-odds."""

    logits: np.ndarray  # [documents, classes]
    word_attention: np.ndarray  # [words]
    sentence_attention: np.ndarray  # [sentences]
    evidence: np.ndarray  # [sentences, classes]: with the bias, a document's add up to its logits
    alone: np.ndarray  # [sentences, classes]: the evidence of each as a document by itself


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    if multi_label:
        return np.exp(-np.logaddexp(0, -logits))
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def chosen_labels(scores: np.ndarray, threshold: float, at_least_one: bool) -> np.ndarray:
    """A multi-label model's decisions, [documents, classes]."""
    chosen = scores >= threshold
    chosen[np.arange(len(scores)), scores.argmax(1)] |= at_least_one
    return chosen


def _leads(
    evidence: np.ndarray, document_offsets: np.ndarray, best: np.ndarray, multi_label: bool
) -> np.ndarray:
    """Each sentence's term in the best class's lead: over the runner-up, or over its absence."""
    return selection.leads(evidence, document_offsets, best, not multi_label and best.shape[1] > 1)


def _decisiveness(attention: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """What sentences are ranked by: a cheap stand-in for the effect of deleting each.

    A contribution credits a sentence with what the GRU carried in from its neighbours, which
    deleting it would not remove. The root allows for the attention that it inherits once a
    stronger sentence has gone.
    """
    return np.sqrt(attention) * alone


class Summariser:
    """Makes the columns of `labels/` from `label` on. It holds no weights."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._label_text, bounds = utf8_arrays(pa.array(checkpoint.labels, pa.string()))
        self._label_spans = np.stack([bounds[:-1], bounds[1:]], 1).astype(np.int32)
        self._multi_label, self._calibration = checkpoint.multi_label, checkpoint.calibration

    def __call__(
        self, segments: Segments, reading: Reading, options: SummaryOptions
    ) -> pa.RecordBatch:
        batch, offsets = segments.batch, segments.batch.document_offsets
        sentence_count = (offsets[1:] - offsets[:-1]).astype(np.int32)
        worded = sentence_count > 0
        scores = probabilities(reading.logits, self._multi_label)
        # Logits still tell classes apart where probabilities round to 0 or 1.
        best = selection.top_classes(reading.logits, min(_TOP_SCORES, scores.shape[1]))
        best_scores = scores[np.arange(batch.documents)[:, None], best]
        confidence = best_scores[:, 0]
        answers = worded & (confidence >= options.min_confidence)
        columns = {
            "label": self._names(best[:, 0].copy(), answers),
            "confidence": numbers(confidence, worded),
        }
        if self._multi_label:
            threshold, at_least_one = self._calibration.threshold, self._calibration.at_least_one
            chosen = chosen_labels(scores, threshold, at_least_one) & worded[:, None]
            sure = chosen & (scores >= options.min_confidence)
            names = self._names(_best_first(sure, reading.logits)[1])
            columns["labels"] = lists(offsets_of(sure.sum(1)), names)
        ranked = structs(
            label=self._names(best[worded].ravel()), score=numbers(best_scores[worded].ravel())
        )
        columns["scores"] = lists(offsets_of(worded * best.shape[1]), ranked)
        if options.attention != "none":
            reasons = _Reasons(segments, reading)
            terms = _leads(reading.evidence, offsets, best, self._multi_label)
            count = options.top_sentences
            if self._multi_label:
                chosen[worded, best[worded, 0]] = True  # `label` has reasons, even if unchosen
                documents, classes = _best_first(chosen, reading.logits)
                top = reasons.top_of_each_label(count, documents, classes, self._names)
            else:
                alone = _leads(reading.alone, offsets, best, multi_label=False)
                top = reasons.top_sentences(count, terms, alone)
            columns["top_sentences"] = top
            columns["top_words"] = reasons.top_words(options.top_words)
            if options.attention == "full":
                columns["sentences"] = reasons.everything(terms)
        words, unknown = selection.count_unknown(segments.keys, batch.ids, batch.word_offsets())
        columns["sentence_count"], columns["word_count"] = numbers(sentence_count), numbers(words)
        columns["unknown_share"] = numbers(unknown)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _names(self, classes: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
        offsets, data = selection.quote(self._label_text, self._label_spans, classes, classes)
        return strings(offsets, data, present)


class _Reasons:
    def __init__(self, segments: Segments, reading: Reading) -> None:
        self._segments, self._batch, self._reading = segments, segments.batch, reading
        # A sliced Arrow array shares its parent's bytes, so only its own are indexed.
        own = segments.text[segments.bounds[0] : segments.bounds[-1]]
        self._index = selection.continuation_index(own)

    def top_sentences(self, count: int, terms: np.ndarray, alone: np.ndarray) -> pa.Array:
        ranks = _decisiveness(self._reading.sentence_attention, alone)
        best, offsets = selection.top_sentences(ranks, self._batch.document_offsets, count)
        return lists(offsets, structs(**self._sentences(best, offsets, terms[best])))

    def top_of_each_label(
        self,
        count: int,
        documents: np.ndarray,
        classes: np.ndarray,
        names: Callable[[np.ndarray], pa.Array],
    ) -> pa.Array:
        """The best few sentences for each pair of a document and one of its classes."""
        reading = self._reading
        sentences, pairs = ranges(self._batch.document_offsets, documents)
        classes = classes.repeat(np.diff(pairs))
        ranks = _decisiveness(
            reading.sentence_attention[sentences], reading.alone[sentences, classes]
        )
        best, offsets = selection.top_sentences(ranks, pairs, count)
        sentences, classes = sentences[best], classes[best]
        offsets = offsets[documents.searchsorted(np.arange(self._batch.documents + 1))]
        fields = self._sentences(sentences, offsets, reading.evidence[sentences, classes])
        return lists(offsets, structs(label=names(classes), **fields))

    def top_words(self, count: int) -> pa.Array:
        attention = self._reading.word_attention, self._reading.sentence_attention
        words, scores, offsets = selection.top_words(
            self._segments.keys, *attention, *self._batch[1:], count
        )
        fields = self._spans(words, words, offsets)
        text = self._quote(words, words)
        return lists(offsets, structs(**fields, text=text, attention=numbers(scores)))

    def everything(self, terms: np.ndarray) -> pa.Array:
        batch, bounds = self._batch, self._batch.sentence_offsets
        every = np.arange(len(batch.ids))
        words = structs(
            **self._spans(every, every, batch.word_offsets()),
            attention=numbers(self._reading.word_attention),
        )
        sentences = structs(
            **self._spans(bounds[:-1], bounds[1:] - 1, batch.document_offsets),
            attention=numbers(self._reading.sentence_attention),
            contribution=numbers(terms),
            words=lists(bounds, words),
        )
        return lists(batch.document_offsets, sentences)

    def _sentences(
        self, sentences: np.ndarray, offsets: np.ndarray, terms: np.ndarray
    ) -> dict[str, pa.Array]:
        bounds = self._batch.sentence_offsets
        first, last = bounds[sentences], bounds[1:][sentences] - 1
        index = sentences - self._batch.document_offsets[:-1].repeat(offsets[1:] - offsets[:-1])
        return {
            "index": numbers(index.astype(np.int32)),
            **self._spans(first, last, offsets),
            "text": self._quote(first, last),
            "attention": numbers(self._reading.sentence_attention[sentences]),
            "contribution": numbers(terms),
        }

    def _spans(
        self, first_words: np.ndarray, last_words: np.ndarray, offsets: np.ndarray
    ) -> dict[str, pa.Array]:
        text, bounds, spans = self._segments.text, self._segments.bounds, self._segments.spans
        starts, ends = selection.locate(
            text, bounds, self._index, spans, first_words, last_words, offsets
        )
        return {"start": numbers(starts), "end": numbers(ends)}

    def _quote(self, first_words: np.ndarray, last_words: np.ndarray) -> pa.Array:
        text, spans = self._segments.text, self._segments.spans
        return strings(*selection.quote(text, spans, first_words, last_words))


def _best_first(chosen: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    documents, classes = chosen.nonzero()
    order = np.lexsort((-logits[documents, classes], documents))
    return documents[order], classes[order]
