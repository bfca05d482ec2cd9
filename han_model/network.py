"""The Hierarchical Attention Network of Yang et al. (2016), over ragged batches."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from han_model import kernels
from han_model.checkpoint import GATES, Checkpoint, Shape
from han_model.kernels.gpu.transfer import to_device
from han_model.kernels.operation import Encoded, Encoder, Weights
from han_model.text.batch import Batch

NARROW = 16  # up to this width, a network is too small to overfit, and needs help to learn


class Output(NamedTuple):
    logits: Tensor  # [documents, classes]
    word_attention: Tensor  # [words]
    sentence_attention: Tensor  # [sentences]
    sentence_terms: Tensor  # [sentences, 2H], adding up to each document's vector
    sentence_inputs: Tensor  # [sentences, 2, gates, H]


class Han(nn.Module):
    """Words make sentence vectors, sentences make a document vector, and that makes logits."""

    def __init__(self, shape: Shape, dropout: float = 0.0, vectors: Tensor | None = None) -> None:
        super().__init__()
        self.shape = shape
        vectors = torch.randn(shape.words, shape.embedding) if vectors is None else vectors
        self.embedding = nn.Embedding.from_pretrained(vectors, freeze=False, sparse=True)
        self.words = Level(shape.embedding, shape)
        self.sentences = Level(2 * shape.hidden, shape)
        self.head = nn.Linear(2 * shape.hidden, shape.classes)
        self.dropout = Dropout(dropout)
        self.head_dropout = Dropout(dropout if shape.hidden > NARROW else 0)

    def forward(self, batch: Batch) -> Output:
        device = self.head.weight.device
        ids, sentence_offsets, document_offsets = to_device(batch, device)
        distinct, rows = ids.unique(return_inverse=True)  # a repeated word is projected once
        projected = self.words.project(self.dropout(self.embedding(distinct)))
        words = self.words(projected, rows, sentence_offsets)
        projected = self.sentences.project(words.pooled)
        pooled, attention, terms = self.sentences(projected, None, document_offsets, True)
        return Output(
            self.head(self.head_dropout(pooled)), words.attention, attention, terms, projected
        )

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "Han":
        shape = checkpoint.shape
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's seed alone
            network = cls(shape, vectors=torch.empty(shape.words, shape.embedding))
        network.load_state_dict({k: torch.as_tensor(v) for k, v in checkpoint.weights.items()})
        return network.eval()


class Dropout(nn.Dropout):
    """Draws one random byte a feature. PyTorch's own draw would be a quarter of a training step."""

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and self.p):
            return features
        dropped, count = round(256 * self.p), features.numel()
        drawn = features.new_empty(count // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        levels = drawn.view(torch.uint8)[:count].view_as(features).to(features.dtype)
        return features * levels.sub_(dropped - 1).clamp_(0, 1).mul_(256 / (256 - dropped))


class Level(nn.Module):
    """A bidirectional GRU gives states h; attention is softmax(tanh(W h + b) . context)."""

    def __init__(self, width: int, shape: Shape) -> None:
        super().__init__()
        hidden, gates, units = shape.hidden, GATES[shape.cell], shape.attention_units
        self.cell, self.pooling = shape.cell, shape.pooling

        def uniform(*size: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(size).uniform_(-(hidden**-0.5), hidden**-0.5))

        self.input = nn.Linear(width, 2 * gates * hidden)
        self.recurrent = uniform(2, hidden, gates, hidden)
        self.candidate_bias = uniform(2, hidden)
        self.attention = uniform(2 * hidden, units)
        self.attention_bias = uniform(units)
        self.context = uniform(units, 2 * hidden if shape.pooling == "featurewise" else 1)

    def weights(self) -> Weights:
        gru = self.recurrent, self.candidate_bias
        attention = self.attention, self.attention_bias, self.context
        return Weights(self.cell, self.pooling, *gru, *attention)

    def encoder(self, frozen: bool = False) -> Encoder:
        return kernels.encoder_for(self.weights(), frozen)

    def project(self, vectors: Tensor) -> Tensor:
        """The cell's input terms, [vectors, 2, gates, H]."""
        return self.input(vectors).unflatten(1, (2, -1, self.recurrent.shape[1]))

    def forward(
        self, projected: Tensor, rows: Tensor | None, offsets: Tensor, with_terms: bool = False
    ) -> Encoded:
        encoder = self.encoder()
        return encoder(encoder.lay_out(projected), rows, offsets, with_terms)
