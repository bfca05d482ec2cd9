"""The network rearranged for inference."""

import copy

import torch
from torch import Tensor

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

    def encode_in_isolation(self, sentence_inputs: Tensor) -> Tensor:
        """The document vector that each sentence would make by itself, [sentences, 2H]."""
        inputs = self._sentences.lay_out(sentence_inputs)
        offsets = torch.arange(len(inputs) + 1, device=inputs.device)
        return self._sentences(inputs, None, offsets, False).pooled
