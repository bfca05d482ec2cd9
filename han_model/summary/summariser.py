"""From the network's output to Arrow columns: labels, scores, and the reasons for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.checkpoint import Checkpoint
from han_model.summary import selection
from han_model.summary.columns import lists, numbers, strings, structs
from han_model.summary.labels import choose_labels, probabilities
from han_model.summary.options import SummaryOptions
from han_model.summary.scale import Scale
from han_model.text.batch import Batch, offsets_of, ranges
from han_model.text.characters import utf8_arrays
from han_model.text.segmenter import Segments

_TOP_SCORES = 5  # the classes in `scores`, so that a row stays small however many there are
_Fields = dict[str, pa.Array]


class Inference(NamedTuple):
    """The network's output for a batch, with logits and evidence in calibrated log-odds."""

    logits: np.ndarray  # [documents, classes]
    word_attention: np.ndarray  # [words]
    sentence_attention: np.ndarray  # [sentences]
    evidence: np.ndarray  # [sentences, classes]: with the bias, a document's add up to its logits
    isolated: np.ndarray  # [sentences, classes]: the evidence of each as a document by itself

    def split(self, batches: list[Batch]) -> list["Inference"]:
        """Each batch's part of the output for them all."""
        sizes = [(one.documents, len(one.ids), len(one.sentence_offsets) - 1) for one in batches]
        documents, words, sentences = np.cumsum(sizes, axis=0)[:-1].T
        fields = map(np.split, self, (documents, words, sentences, sentences, sentences))
        return [Inference(*parts) for parts in zip(*fields, strict=True)]

    def followed_by(self, other: "Inference") -> "Inference":
        return Inference(*map(np.concatenate, zip(self, other, strict=True)))


def _decisiveness(attention: np.ndarray, isolated: np.ndarray) -> np.ndarray:
    """What sentences are ranked by: a cheap stand-in for the effect of deleting each.

    A contribution credits a sentence with what the GRU carried in from its neighbours, which
    deleting it would not remove. The root allows for the attention that it inherits once a
    stronger sentence has gone.
    """
    return np.sqrt(attention) * isolated


class Summariser:
    """Makes the columns of `labels/` from `label` on. It holds no weights."""

    def __init__(
        self, checkpoint: Checkpoint, infer: Callable[[Batch], Inference] | None = None
    ) -> None:
        self._label_text, bounds = utf8_arrays(pa.array(checkpoint.labels, pa.string()))
        self._label_spans = np.stack([bounds[:-1], bounds[1:]], 1).astype(np.int32)
        self._multi_label, self._calibration = checkpoint.multi_label, checkpoint.calibration
        self._scale = Scale(checkpoint.labels) if checkpoint.scored else None
        self._needs_a_known_word = checkpoint.minds_unknown_words

    def count_words(self, segments: Segments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each document's words, the share that is unknown, and whether it can have a label."""
        bounds = segments.batch.word_offsets()
        words, unknown = selection.count_unknown(segments.keys, segments.written_ids, bounds)
        if self._needs_a_known_word:
            return words, unknown, (words > 0) & (unknown < 1)
        return words, unknown, bounds[1:] > bounds[:-1]

    def __call__(
        self, segments: Segments, inference: Inference, options: SummaryOptions
    ) -> pa.RecordBatch:
        batch, offsets = segments.batch, segments.batch.document_offsets
        sentence_count = (offsets[1:] - offsets[:-1]).astype(np.int32)
        worded = sentence_count > 0
        scores = probabilities(inference.logits, self._multi_label)
        best = _top_classes(inference.logits)
        best_scores = scores[np.arange(batch.documents)[:, None], best]
        words, unknown, legible = self.count_words(segments)
        confidence = best_scores[:, 0] * legible
        labelled = legible & (confidence >= options.min_confidence)
        columns = {
            "label": self._names(best[:, 0].copy(), labelled),
            "confidence": numbers(confidence, worded),
        }
        if self._scale:
            columns["score"] = numbers(self._scale.score(scores).astype(np.float32), legible)
        if self._multi_label:
            chosen = choose_labels(scores, True, self._calibration) & legible[:, None]
            sure = chosen & (scores >= options.min_confidence)
            names = self._names(_best_first(sure, inference.logits)[1])
            columns["labels"] = lists(offsets_of(sure.sum(1)), names)
        ranked = structs(
            label=self._names(best[worded].ravel()), score=numbers(best_scores[worded].ravel())
        )
        columns["scores"] = lists(offsets_of(worded * best.shape[1]), ranked)
        if options.attention != "none":
            reasons = _Reasons(segments, inference)
            terms = self._leads(inference.evidence, offsets, best)
            count = options.top_sentences
            if self._multi_label:
                chosen[worded, best[worded, 0]] = True  # `label` has reasons, even if unchosen
                top = reasons.top_of_each_label(count, chosen, self._names)
            else:
                isolated = self._leads(inference.isolated, offsets, best)
                # A score is decided by what pulls it down as much as by what pulls it up.
                top = reasons.top_sentences(
                    count, terms, abs(isolated) if self._scale else isolated
                )
            columns["top_sentences"] = top
            columns["top_words"] = reasons.top_words(options.top_words)
            if options.attention == "full":
                columns["sentences"] = reasons.everything(terms)
        columns["sentence_count"], columns["word_count"] = numbers(sentence_count), numbers(words)
        columns["unknown_share"] = numbers(unknown)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _leads(self, evidence: np.ndarray, offsets: np.ndarray, best: np.ndarray) -> np.ndarray:
        """What each sentence says for its document's label, or for a higher score."""
        if self._scale:
            return self._scale.slope(evidence)
        return selection.leads(evidence, offsets, best, not self._multi_label and best.shape[1] > 1)

    def _names(self, classes: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
        offsets, data = selection.quote(self._label_text, self._label_spans, classes, classes)
        return strings(offsets, data, present)


class _Reasons:
    def __init__(self, segments: Segments, inference: Inference) -> None:
        self._segments, self._batch, self._inference = segments, segments.batch, inference
        # A sliced Arrow array shares its parent's bytes, so only its own are indexed.
        own = segments.text[segments.bounds[0] : segments.bounds[-1]]
        self._index = selection.continuation_index(own)

    def top_sentences(self, count: int, terms: np.ndarray, isolated: np.ndarray) -> pa.Array:
        ranks = _decisiveness(self._inference.sentence_attention, isolated)
        best, offsets = selection.top_of_ranges(ranks, self._batch.document_offsets, count)
        return lists(offsets, structs(**self._sentences(best, offsets, terms[best])))

    def top_of_each_label(self, count: int, chosen: np.ndarray, names: Callable) -> pa.Array:
        """The best few sentences for each pair of a document and one of its chosen classes."""
        inference = self._inference
        documents, classes = _best_first(chosen, inference.logits)
        sentences, pairs = ranges(self._batch.document_offsets, documents)
        classes = classes.repeat(np.diff(pairs))
        attention = inference.sentence_attention[sentences]
        ranks = _decisiveness(attention, inference.isolated[sentences, classes])
        best, offsets = selection.top_of_ranges(ranks, pairs, count)
        sentences, classes = sentences[best], classes[best]
        offsets = offsets[documents.searchsorted(np.arange(self._batch.documents + 1))]
        fields = self._sentences(sentences, offsets, inference.evidence[sentences, classes])
        return lists(offsets, structs(label=names(classes), **fields))

    def top_words(self, count: int) -> pa.Array:
        attention = self._inference.word_attention, self._inference.sentence_attention
        words, scores, offsets = selection.top_words(
            self._segments.keys, *attention, *self._batch[1:], count
        )
        fields = self._excerpts(words, words, offsets)
        return lists(offsets, structs(**fields, attention=numbers(scores)))

    def everything(self, terms: np.ndarray) -> pa.Array:
        batch, bounds = self._batch, self._batch.sentence_offsets
        every = np.arange(len(batch.ids))
        words = structs(
            **self._spans(every, every, batch.word_offsets()),
            attention=numbers(self._inference.word_attention),
        )
        sentences = structs(
            **self._spans(bounds[:-1], bounds[1:] - 1, batch.document_offsets),
            attention=numbers(self._inference.sentence_attention),
            contribution=numbers(terms),
            words=lists(bounds, words),
        )
        return lists(batch.document_offsets, sentences)

    def _sentences(self, sentences: np.ndarray, offsets: np.ndarray, terms: np.ndarray) -> _Fields:
        bounds = self._batch.sentence_offsets
        first, last = bounds[sentences], bounds[1:][sentences] - 1
        index = sentences - self._batch.document_offsets[:-1].repeat(offsets[1:] - offsets[:-1])
        return {
            "index": numbers(index.astype(np.int32)),
            **self._excerpts(first, last, offsets),
            "attention": numbers(self._inference.sentence_attention[sentences]),
            "contribution": numbers(terms),
        }

    def _spans(self, first: np.ndarray, last: np.ndarray, offsets: np.ndarray) -> _Fields:
        """Where each run from a `first` word to a `last` one starts and ends."""
        text, bounds, spans = self._segments.text, self._segments.bounds, self._segments.spans
        starts, ends = selection.locate(text, bounds, self._index, spans, first, last, offsets)
        return {"start": numbers(starts), "end": numbers(ends)}

    def _excerpts(self, first: np.ndarray, last: np.ndarray, offsets: np.ndarray) -> _Fields:
        text = selection.quote(self._segments.text, self._segments.spans, first, last)
        return {**self._spans(first, last, offsets), "text": strings(*text)}


def _top_classes(logits: np.ndarray) -> np.ndarray:
    """[documents, up to _TOP_SCORES], best first: by logits, since probabilities can round to 1."""
    classes = logits.shape[1]
    rows, count = np.arange(len(logits) + 1) * classes, min(_TOP_SCORES, classes)
    return selection.top_of_ranges(logits.ravel(), rows, count)[0].reshape(-1, count) % classes


def _best_first(chosen: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    documents, classes = chosen.nonzero()
    order = np.lexsort((-logits[documents, classes], documents))
    return documents[order], classes[order]
