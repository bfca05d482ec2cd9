"""Running the network on a batch of any shape in bounded memory, and keeping what a row needs."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from han_model.checkpoint import Checkpoint
from han_model.network import Output
from han_model.runtime.threads import use_one_core
from han_model.summary import selection
from han_model.summary.head import Head, Verdicts
from han_model.summary.inference import Inference, joined
from han_model.text.batch import Batch, ranges

# What goes through the network at once. A sentence takes a few kilobytes on the way, and a logit
# some tens of bytes. A card needs larger parts to be busy, and its feeder minds its memory.
_SENTENCES = {"cpu": 2**14, "cuda": 2**18}
_LOGITS = 2**20
# A longer document is read in windows. Each reads this many more sentences on either side, by
# which time the recurrence has forgotten where it began.
_MARGIN = 1024
_NOTHING = np.empty(0, np.float32)


class Network(Protocol):
    head: nn.Linear

    def __call__(self, batch: Batch) -> Output: ...
    def encode_in_isolation(self, sentence_inputs: Tensor) -> Tensor: ...


class _Window(NamedTuple):
    batch: Batch
    own: slice  # of its sentences: all but the margins


class Predictor:
    def __init__(self, network: Network, checkpoint: Checkpoint) -> None:
        self._network, self._head = network, Head(checkpoint)
        self._most_sentences = _SENTENCES[network.head.weight.device.type]
        self._most_documents = max(1, _LOGITS // self._head.classes)
        # Windows can be joined only where a sentence has one weight for all of its features.
        self._has_windows = checkpoint.shape.pooling in ("attention", "mean")

    def __call__(self, batch: Batch, with_reasons: bool = True) -> Inference:
        with use_one_core(), torch.inference_mode():
            return joined([self._infer(part, with_reasons) for part in self._parts(batch)])

    def _parts(self, batch: Batch) -> Iterator[Batch]:
        offsets, first = batch.document_offsets, 0
        if offsets[-1] <= self._most_sentences and batch.documents <= self._most_documents:
            yield batch
            return
        while first < batch.documents:
            fitting = int(offsets.searchsorted(offsets[first] + self._most_sentences, "right")) - 1
            end = max(first + 1, min(fitting, first + self._most_documents))
            yield _between(batch, offsets[first : end + 1])
            first = end

    def _infer(self, batch: Batch, with_reasons: bool) -> Inference:
        offsets, head = batch.document_offsets, self._head
        if offsets[-1] > self._most_sentences and self._has_windows:
            return self._infer_in_windows(batch, with_reasons)
        output = self._network(batch)
        terms = head.evidence(output.sentence_terms)
        verdicts = head.decide(evidence := selection.sums(terms, offsets))
        reasons = [_NOTHING] * 4
        if with_reasons:
            reasons = self._reasons(output, terms, offsets, verdicts)
        return Inference._make([evidence, *verdicts, *reasons, head.readout])

    def _reasons(
        self, output: Output, terms: np.ndarray, offsets: np.ndarray, verdicts: Verdicts
    ) -> list[np.ndarray]:
        """The four last arrays of an `Inference`."""
        if len(verdicts.claims) == len(verdicts.best):
            claimed = np.arange(len(terms)), offsets
        else:
            claimed = ranges(offsets, np.arange(len(verdicts.best)).repeat(verdicts.claim_counts))
        leads = [
            self._head.leads(evidence, *claimed, verdicts.claims, verdicts.best)
            for evidence in (terms, self._isolated(output, terms, offsets))
        ]
        attention = output.word_attention, output.sentence_attention
        return [*(tensor.cpu().numpy() for tensor in attention), *leads]

    def _isolated(self, output: Output, terms: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """A document's only sentence has been read in isolation already."""
        inputs, accompanied = output.sentence_inputs, selection.accompanied(offsets)
        if 2 * len(accompanied) > len(terms):
            return self._head.evidence(self._network.encode_in_isolation(inputs))
        isolated = terms.copy()
        if len(accompanied):
            inputs = inputs[torch.from_numpy(accompanied).to(inputs.device)]
            isolated[accompanied] = self._head.evidence(self._network.encode_in_isolation(inputs))
        return isolated

    def _infer_in_windows(self, document: Batch, with_reasons: bool) -> Inference:
        """The windows are read twice, since reasons are for a label that depends on all of them."""
        windows = list(_windows(document, self._most_sentences))
        weights, evidence = self._weigh(windows)
        verdicts = self._head.decide(evidence)
        parts = []
        for (batch, own), weight in zip(windows, weights, strict=True) if with_reasons else ():
            output = self._network(batch)
            terms = weight * self._head.evidence(output.sentence_terms)
            words, sentences, *leads = self._reasons(
                output, terms, batch.document_offsets, verdicts
            )
            words = words[batch.sentence_offsets[own.start] : batch.sentence_offsets[own.stop]]
            by_claim = (lead.reshape(len(verdicts.claims), -1)[:, own] for lead in leads)
            parts.append((words, weight * sentences[own], *by_claim))
        reasons = [np.hstack(field).ravel() for field in zip(*parts, strict=True)] or [_NOTHING] * 4
        return Inference._make([evidence, *verdicts, *reasons, self._head.readout])

    def _weigh(self, windows: list[_Window]) -> tuple[np.ndarray, np.ndarray]:
        """What turns each window's attention into the document's; and the document's evidence.

        Each window's attention adds up to 1. Sentences that two of them share tell the ratio.
        """
        heads, tails, shares, sums = [], [], [], []
        for batch, own in windows:
            output = self._network(batch)
            attention = output.sentence_attention.cpu().numpy().astype(np.float64) + 1e-45
            heads.append(attention[own.start :][: _MARGIN // 2].sum())
            tails.append(attention[own.stop :][: _MARGIN // 2].sum())
            shares.append(attention[own].sum())
            sums.append(self._head.evidence(output.sentence_terms[own]).sum(0, np.float64))
        logs = np.cumsum([0, *np.log(np.divide(tails[:-1], heads[1:]))])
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
