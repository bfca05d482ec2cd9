"""The network rearranged for inference."""

import copy
import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from han_model.kernels.cpu.encoder import CpuEncoder
from han_model.kernels.cpu.hierarchy import CpuHierarchy
from han_model.kernels.gpu.transfer import to_device, to_host
from han_model.kernels.operation import Reading
from han_model.network import Han, Output
from han_model.runtime.threads import use_one_core
from han_model.text.batch import Batch


class FrozenHan:
    """A copy of a network with its weights fixed, rearranged for the fastest inference."""

    def __init__(self, network: Han) -> None:
        words = copy.deepcopy(network.words).requires_grad_(False)
        self.sentences = copy.deepcopy(network.sentences).requires_grad_(False)
        self.head = copy.deepcopy(network.head).requires_grad_(False)
        self._words = words.encoder(frozen=True)
        self._sentences = self.sentences.encoder(frozen=True)
        self.path = " and ".join(dict.fromkeys([self._words.path, self._sentences.path]))
        # Projecting the whole vocabulary once removes most of the word level's arithmetic.
        self._table = self._words.lay_out(words.project(network.embedding.weight.detach()))

    def __call__(self, batch: Batch) -> Output:
        ids, sentence_offsets, document_offsets = to_device(batch, self._table.device)
        words = self._words(self._table, ids, sentence_offsets, False)
        inputs = self._sentences.lay_out(projected := self.sentences.project(words.pooled))
        pooled, attention, terms = self._sentences(inputs, None, document_offsets, True)
        assert terms is not None
        return Output(self.head(pooled), words.attention, attention, terms, projected)

    def reader(self, to_evidence: Tensor) -> Callable[[Batch, bool], Reading]:
        """The quickest form of `read`."""
        words, sentences, layer = self._words, self._sentences, self.sentences.input
        if not (isinstance(words, CpuEncoder) and isinstance(sentences, CpuEncoder)):
            return functools.partial(self.read, to_evidence)
        rows = torch.cat([layer.weight.T, layer.bias[None]])
        laid_out = sentences.lay_out(rows.unflatten(1, (2, 3, -1)))
        projection = laid_out[:-1], laid_out[-1]
        return CpuHierarchy(self._table, words, projection, sentences, to_evidence)

    def read(self, to_evidence: Tensor, batch: Batch, in_isolation: bool) -> Reading:
        lengths = np.diff(batch.document_offsets)
        # A document's only sentence has no other to be ranked against.
        wanted = np.flatnonzero((lengths > 1).repeat(lengths) & in_isolation)
        with use_one_core(), torch.inference_mode():
            output = self(batch)
            vectors = [output.sentence_terms]
            if len(wanted):
                vectors.append(self._isolate(output.sentence_inputs, wanted))
            evidence = (one @ to_evidence for one in vectors)
            words, sentences, terms, *alone = to_host(
                [output.word_attention, output.sentence_attention, *evidence]
            )
        isolated = terms
        if alone:
            isolated = terms.copy()
            isolated[wanted] = alone[0]
        return Reading(words, sentences, terms, isolated)

    def _isolate(self, inputs: Tensor, sentences: np.ndarray) -> Tensor:
        """The document vector that each of these would make between two blanks, [sentences, 2H].

        Without the blanks, a model that has learnt from short texts too would read the sentence as
        one of those, and not as it reads a part of a document.
        """
        blank = self.sentences.input.bias.view_as(inputs[:1])
        rows = np.full((len(sentences), 3), len(inputs), np.int32)
        rows[:, 1] = sentences
        arrays = to_device([rows.ravel(), np.arange(0, rows.size + 1, 3)], inputs.device)
        laid_out = self._sentences.lay_out(torch.cat([inputs, blank]))
        return self._sentences(laid_out, arrays[0], arrays[1], False).pooled
