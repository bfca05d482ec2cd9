"""The columns that say why: `top_sentences`, `top_words` and `sentences`."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from han_model.summary import selection
from han_model.summary.columns import lists, numbers, strings, structs
from han_model.summary.head import Head
from han_model.summary.inference import Inference, claimed_sentences
from han_model.summary.lexicon import Lexicon
from han_model.text.batch import offsets_of, ranges
from han_model.text.segmenter import Segments

_SURE = 0.9  # from this confidence on, a row is spared the sentence that opposes its label
_Fields = dict[str, pa.Array]


def _decisiveness(attention: np.ndarray, isolated: np.ndarray) -> np.ndarray:
    """A cheap stand-in for the effect of deleting a sentence or a word, from what it says alone.

    Its term in the document's vector credits it with what the GRU carried in from its neighbours,
    which deleting it would not remove. The root allows for the attention that it inherits once a
    stronger one has gone.
    """
    return np.sqrt(attention) * isolated


class Reasons:
    def __init__(self, segments: Segments, inference: Inference) -> None:
        self._segments, self._batch, self._inference = segments, segments.batch, inference
        # A sliced Arrow array shares its parent's bytes, so only its own are indexed.
        own = segments.text[segments.bounds[0] : segments.bounds[-1]]
        self._index = selection.continuation_index(own)
        self._first_claims = offsets_of(inference.claim_counts)

    def sentences_for_and_against(
        self, count: int, legible: np.ndarray, names: Callable[[np.ndarray], pa.Array] | None
    ) -> _Fields:
        """The best few sentences for each claim, and the worst for a best label that is unsure.

        With `names`, each says which label it is about. An illegible document has only one claim.
        """
        inference, firsts = self._inference, self._first_claims
        sentences, claimed = claimed_sentences(self._batch.document_offsets, inference.claim_counts)
        ranks = _decisiveness(inference.sentence_attention[sentences], inference.isolated)
        best, offsets = selection.top_of_ranges(ranks, claimed, count)
        unsure = firsts[:-1][inference.best_scores[:, 0] < _SURE]
        worst = selection.most_opposed(
            ranks, inference.contributions, claimed, best, offsets, unsure
        )

        def column(places: np.ndarray, by_claim: np.ndarray) -> pa.Array:
            offsets = by_claim[firsts]
            fields = self._sentences(sentences[places], offsets, inference.contributions[places])
            if names:
                fields = {"label": names(inference.claims.repeat(np.diff(by_claim))), **fields}
            return lists(offsets, structs(**fields))

        if names and not legible.all():
            kept, sizes = legible.repeat(inference.claim_counts), np.diff(offsets)
            kept[firsts[:-1]] = True
            best, offsets = best[kept.repeat(sizes)], offsets_of(sizes * kept)
        top = column(best, offsets)
        # Building an empty column field by field would slow each call for one document.
        opposing = column(*worst) if len(worst[0]) else lists(0 * firsts, top.values[:0])
        return {"top_sentences": top, "opposing_sentences": opposing}

    def strongest_sentences(self, count: int) -> pa.Array:
        """For a score, which is decided as much by what pulls it down."""
        inference = self._inference
        ranks = abs(_decisiveness(inference.sentence_attention, inference.isolated))
        best, offsets = selection.top_of_ranges(ranks, self._batch.document_offsets, count)
        fields = self._sentences(best, offsets, inference.contributions[best])
        return lists(offsets, structs(**fields))

    def top_words(self, count: int, head: Head, lexicon: Lexicon) -> pa.Array:
        inference, best = self._inference, self._inference.best
        attention = inference.word_attention, inference.sentence_attention
        words, weights, offsets = selection.top_words(
            self._segments.keys, *attention, *self._batch[1:], count
        )
        ids = self._batch.ids[words].astype(np.int64)
        # Against the runner-up alone, "stolen" would not count for lost_card over lost_phone.
        label, rivals = best[:, 0].copy(), best[:, 1:]
        isolated = head.leads(lexicon.covering(ids), ids, offsets, label, rivals)
        fields = {
            **self._excerpts(words, words, offsets),
            "attention": numbers(weights),
            "contribution": numbers(_decisiveness(weights, isolated)),
        }
        return lists(offsets, structs(**fields))

    def everything(self) -> pa.Array:
        batch, bounds, inference = self._batch, self._batch.sentence_offsets, self._inference
        claimed = offsets_of(np.diff(batch.document_offsets).repeat(inference.claim_counts))
        of_best_labels = ranges(claimed, self._first_claims[:-1])[0]
        every = np.arange(len(batch.ids))
        words = structs(
            **self._spans(every, every, batch.word_offsets()),
            attention=numbers(inference.word_attention),
        )
        sentences = structs(
            **self._spans(bounds[:-1], bounds[1:] - 1, batch.document_offsets),
            attention=numbers(inference.sentence_attention),
            contribution=numbers(inference.contributions[of_best_labels]),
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
