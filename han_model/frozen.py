"""The network with its weights fixed, rearranged for the fastest inference."""

import copy

import torch
from torch import Tensor

from han_model.network import Han, Output
from han_model.text.batch import Batch


class FrozenHan:
    """Computes what `network` does now, on its device. Training it further changes nothing here."""

    def __init__(self, network: Han) -> None:
        words, self.sentences, self.head = (
            copy.deepcopy(part).requires_grad_(False)
            for part in (network.words, network.sentences, network.head)
        )
        self._words = words.encoder(frozen=True)
        self._sentences = self.sentences.encoder(frozen=True)
        self.path = " and ".join(dict.fromkeys([self._words.path, self._sentences.path]))
        # Projecting the whole vocabulary once removes most of the word level's arithmetic.
        self._table = self._words.lay_out(words.project(network.embedding.weight.detach()))

    def __call__(self, batch: Batch) -> Output:
        device = self._table.device
        ids, sentence_offsets, document_offsets = (torch.from_numpy(a).to(device) for a in batch)
        words = self._words(self._table, ids, sentence_offsets, False)
        inputs = self._sentences.lay_out(projected := self.sentences.project(words.pooled))
        pooled, attention, terms = self._sentences(inputs, None, document_offsets, True)
        return Output(self.head(pooled), words.attention, attention, terms, projected)

    def encode_in_isolation(self, sentence_inputs: Tensor) -> Tensor:
        """The document vector that each sentence would make by itself, [sentences, 2H]."""
        inputs = self._sentences.lay_out(sentence_inputs)
        offsets = torch.arange(len(inputs) + 1, device=inputs.device)
        return self._sentences(inputs, None, offsets, False).pooled
