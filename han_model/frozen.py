"""The network rearranged for inference."""

import copy

import numpy as np
from torch import Tensor

from han_model import kernels
from han_model.kernels.gpu.transfer import to_device
from han_model.network import Han, Output
from han_model.text.batch import Batch


class FrozenHan:
    """A copy of a network with its weights fixed, rearranged for the fastest inference."""

    def __init__(self, network: Han) -> None:
        words = copy.deepcopy(network.words).requires_grad_(False)
        self.sentences = copy.deepcopy(network.sentences).requires_grad_(False)
        self.head = copy.deepcopy(network.head).requires_grad_(False)
        self._words = words.encoder(frozen=True)
        self._sentences = self.sentences.encoder(frozen=True)
        self._project = kernels.linear_for(self.sentences.input, self._sentences)
        self.path = " and ".join(dict.fromkeys([self._words.path, self._sentences.path]))
        # Projecting the whole vocabulary once removes most of the word level's arithmetic.
        self._table = self._words.lay_out(words.project(network.embedding.weight.detach()))

    def __call__(self, batch: Batch) -> Output:
        """The output's `sentence_inputs` are for `encode_in_isolation`, and end with a blank's."""
        with_blank = np.append(batch.sentence_offsets, len(batch.ids))
        arrays = batch.ids, with_blank, batch.document_offsets
        ids, sentence_offsets, document_offsets = to_device(arrays, self._table.device)
        words = self._words(self._table, ids, sentence_offsets, False)
        inputs = self._sentences.lay_out(self.sentences.by_gate(self._project(words.pooled)))
        pooled, attention, terms = self._sentences(inputs[:-1], None, document_offsets, True)
        assert terms is not None
        return Output(self.head(pooled), words.attention, attention, terms, inputs)

    def encode_in_isolation(self, sentence_inputs: Tensor, sentences: np.ndarray) -> Tensor:
        """The document vector that each of these would make between two blanks, [sentences, 2H].

        Without the blanks, a model that has learnt from short texts too would read the sentence as
        one of those, and not as it reads a part of a document.
        """
        rows = np.full((len(sentences), 3), len(sentence_inputs) - 1, np.int32)
        rows[:, 1] = sentences
        arrays = rows.ravel(), np.arange(0, rows.size + 1, 3)
        on_device, offsets = to_device(arrays, sentence_inputs.device)
        return self._sentences(sentence_inputs, on_device, offsets, False).pooled
