"""From the network's output to Arrow columns: labels, scores, and the reasons for them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from han_model.checkpoint import Checkpoint
from han_model.summary import selection
from han_model.summary.columns import lists, numbers, strings, structs
from han_model.summary.head import Head
from han_model.summary.inference import Inference
from han_model.summary.lexicon import Lexicon
from han_model.summary.options import SummaryOptions
from han_model.summary.reasons import Reasons
from han_model.text.batch import Batch, offsets_of
from han_model.text.characters import utf8_arrays
from han_model.text.segmenter import Segments

__all__ = ["Inference", "Summariser"]


class Summariser:
    """Makes the columns of `labels/` from `label` on. `infer` reads top words by themselves."""

    def __init__(self, checkpoint: Checkpoint, infer: Callable[[Batch], Inference]) -> None:
        self._label_text, bounds = utf8_arrays(pa.array(checkpoint.labels, pa.string()))
        self._label_spans = np.stack([bounds[:-1], bounds[1:]], 1).astype(np.int32)
        self._multi_label, self._scored = checkpoint.multi_label, checkpoint.scored
        self._needs_a_known_word = checkpoint.minds_unknown_words
        self._head = Head(checkpoint)
        self._lexicon = Lexicon(checkpoint.shape.words, self._head.width, infer)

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
        offsets, best = segments.batch.document_offsets, inference.best
        sentence_count = (offsets[1:] - offsets[:-1]).astype(np.int32)
        worded = sentence_count > 0
        words, unknown, legible = self.count_words(segments)
        confidence = inference.best_scores[:, 0] * legible
        labelled = legible & (confidence >= options.min_confidence)
        columns = {
            "label": self._names(best[:, 0].copy(), labelled),
            "confidence": numbers(confidence, worded),
        }
        if self._scored:
            columns["score"] = numbers(inference.score, legible)
        if self._multi_label:
            sure = inference.claim_scores >= options.min_confidence
            sure &= legible.repeat(inference.claim_counts)
            bounds = offsets_of(sure)[offsets_of(inference.claim_counts)]
            columns["labels"] = lists(bounds, self._names(inference.claims[sure]))
        shown = slice(None) if worded.all() else worded
        ranked = structs(
            label=self._names(best[shown].ravel()),
            score=numbers(inference.best_scores[shown].ravel()),
        )
        columns["scores"] = lists(offsets_of(worded * best.shape[1]), ranked)
        if options.attention != "none":
            reasons, count = Reasons(segments, inference), options.top_sentences
            if self._scored:
                columns["top_sentences"] = reasons.strongest_sentences(count)
            else:
                names = self._names if self._multi_label else None
                columns |= reasons.sentences_for_and_against(count, legible, names)
            columns["top_words"] = reasons.top_words(options.top_words, self._head, self._lexicon)
            if options.attention == "full":
                columns["sentences"] = reasons.everything()
        columns["sentence_count"], columns["word_count"] = numbers(sentence_count), numbers(words)
        columns["unknown_share"] = numbers(unknown)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _names(self, classes: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
        offsets, data = selection.quote(self._label_text, self._label_spans, classes, classes)
        return strings(offsets, data, present)
