"""Running the network on a batch of any shape in bounded memory, and keeping what a row needs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from han_model.checkpoint import Checkpoint
from han_model.kernels.operation import Reading
from han_model.summary import selection
from han_model.summary.head import Head, Verdicts
from han_model.summary.inference import Inference, claimed_sentences, end_to_end, joined
from han_model.text.batch import Batch

# What goes through the network at once. A sentence takes a few kilobytes on the way, and a logit
# some tens of bytes. A card needs larger parts to be busy, and its feeder minds its memory.
_SENTENCES = {"cpu": 2**15, "cuda": 2**18}
_LOGITS = 2**20
# A longer document is read in windows. Each reads this many more sentences on either side, by
# which time the recurrence has forgotten where it began.
_MARGIN = 1024
_NO_REASONS = [np.empty(0, np.float32)] * 4
_LEAST_FLOAT = float(np.finfo(np.float32).smallest_subnormal)  # attention can round to zero


class Network(Protocol):
    head: nn.Linear

    def reader(self, to_evidence: Tensor) -> Callable[[Batch, bool], Reading]: ...


class _Window(NamedTuple):
    batch: Batch
    own: slice  # of its sentences: all but the margins


class Predictor:
    def __init__(self, network: Network, checkpoint: Checkpoint) -> None:
        device = network.head.weight.device
        self._head = Head(checkpoint)
        self._read = network.reader(torch.tensor(self._head.to_evidence, device=device))
        self._most_sentences = _SENTENCES[device.type]
        self._most_documents = max(1, _LOGITS // self._head.classes)
        # Windows can be joined only where a sentence has one weight for all of its features.
        self._has_windows = checkpoint.shape.pooling in ("attention", "mean")

    def __call__(self, batch: Batch, with_reasons: bool = True) -> Inference:
        sentences = batch.document_offsets[-1]
        if sentences <= self._most_sentences and batch.documents <= self._most_documents:
            return self._infer(batch, with_reasons)
        parts = (self._infer(part, with_reasons) for part in self._parts(batch))
        return joined(parts, self._head.readout)

    def _parts(self, batch: Batch) -> Iterator[Batch]:
        offsets, first = batch.document_offsets, 0
        while first < batch.documents:
            fitting = int(offsets.searchsorted(offsets[first] + self._most_sentences, "right")) - 1
            end = max(first + 1, min(fitting, first + self._most_documents))
            yield _between(batch, offsets[first : end + 1])
            first = end

    def _infer(self, batch: Batch, with_reasons: bool) -> Inference:
        offsets = batch.document_offsets
        if offsets[-1] > self._most_sentences and self._has_windows:
            return self._infer_in_windows(batch, with_reasons)
        reading = self._read(batch, with_reasons)
        verdicts = self._head.decide(evidence := selection.sums(reading.terms, offsets))
        reasons = self._reasons(reading, offsets, verdicts) if with_reasons else _NO_REASONS
        return Inference._make([evidence, *verdicts, *reasons, self._head.readout])

    def _reasons(
        self, reading: Reading, offsets: np.ndarray, verdicts: Verdicts
    ) -> list[np.ndarray]:
        """The four fields of an `Inference` that follow the verdicts."""
        claimed = claimed_sentences(offsets, verdicts.claim_counts)
        leads = (
            self._head.leads(evidence, *claimed, verdicts.claims, verdicts.best[:, 1:2])
            for evidence in (reading.terms, reading.isolated)
        )
        return [reading.word_attention, reading.sentence_attention, *leads]

    def _infer_in_windows(self, document: Batch, with_reasons: bool) -> Inference:
        """The windows are read twice, since reasons are for a label that depends on all of them."""
        windows = list(_windows(document, self._most_sentences))
        weights, evidence = self._weigh(windows)
        verdicts = self._head.decide(evidence)

        def own_reasons(window: _Window, weight: float) -> list[np.ndarray]:
            batch, own = window
            reading = self._read(batch, True)
            words, sentences, *leads = self._reasons(reading, batch.document_offsets, verdicts)
            words = words[batch.sentence_offsets[own.start] : batch.sentence_offsets[own.stop]]
            terms, isolated = (lead.reshape(len(verdicts.claims), -1).T[own] for lead in leads)
            return [words, weight * sentences[own], weight * terms, isolated]

        reasons = end_to_end(map(own_reasons, windows, weights)) if with_reasons else _NO_REASONS
        by_claim = (field.T.ravel() for field in reasons)
        return Inference._make([evidence, *verdicts, *by_claim, self._head.readout])

    def _weigh(self, windows: list[_Window]) -> tuple[np.ndarray, np.ndarray]:
        """What turns each window's attention into the document's; and the document's evidence.

        Each window's attention adds up to 1. Sentences that two of them share tell the ratio.
        """

        def totals(window: _Window) -> list[np.ndarray]:
            reading, own = self._read(window.batch, False), window.own
            attention = reading.sentence_attention.astype(np.float64) + _LEAST_FLOAT
            head, tail = (attention[edge:][: _MARGIN // 2] for edge in (own.start, own.stop))
            stretches = head, tail, attention[own], reading.terms[own]
            return [one.sum(0, np.float64, keepdims=True) for one in stretches]

        heads, tails, shares, sums = end_to_end(map(totals, windows))
        logs = np.cumsum([0, *np.log(tails[:-1] / heads[1:])])
        weights = np.exp(logs - logs.max())
        weights /= weights @ shares
        return weights.astype(np.float32), (weights @ sums).astype(np.float32)[None]


def _between(batch: Batch, document_offsets: np.ndarray) -> Batch:
    """The documents with these bounds among the batch's sentences. Its ids are not copied."""
    bounds = batch.sentence_offsets[document_offsets[0] : document_offsets[-1] + 1]
    ids = batch.ids[bounds[0] : bounds[-1]]
    return Batch(ids, bounds - bounds[0], document_offsets - document_offsets[0])


def _windows(document: Batch, size: int) -> Iterator[_Window]:
    sentences = int(document.document_offsets[-1])
    for start in range(0, sentences, size):
        end = min(start + size, sentences)
        low, high = max(start - _MARGIN, 0), min(end + _MARGIN, sentences)
        yield _Window(_between(document, np.array([low, high])), slice(start - low, end - low))
