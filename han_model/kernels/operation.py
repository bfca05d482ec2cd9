"""The one operation: a bidirectional recurrence and pooling over ragged sequences.

Shapes use H for the hidden size of one direction, G for the gates of a cell (GRU 3, LSTM 4), and A
for the units of the attention.
"""

from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor


class Weights(NamedTuple):
    cell: str
    pooling: str
    recurrent: Tensor  # [2, H, G, H]: direction, state, gate (in torch.nn's order), unit
    candidate_bias: Tensor  # [2, H]: the one recurrent bias that cannot move into the inputs
    attention: Tensor  # [2H, A]: state, unit
    attention_bias: Tensor  # [A]
    context: Tensor  # [A, 1], or [A, 2H] for featurewise attention


class Encoded(NamedTuple):
    pooled: Tensor  # [sequences, 2H]
    attention: Tensor  # [positions], summing to 1 in each sequence
    terms: Tensor | None  # [positions, 2H]: each position's share of `pooled`, where asked for


class Reading(NamedTuple):
    """What labelling keeps of both levels. Evidence is a short form of a vector: see `Head`."""

    word_attention: np.ndarray
    sentence_attention: np.ndarray
    terms: np.ndarray  # [sentences, evidence]: they add up to their document's
    isolated: np.ndarray  # the evidence of each sentence without its neighbours, if asked for


class Encoder(Protocol):
    """A back end, bound to weights."""

    path: str  # its name for the user, such as "Triton kernels"

    def lay_out(self, projected: Tensor) -> Tensor:
        """Projected inputs [rows, 2, G, H] in the form that `__call__` reads."""

    def __call__(
        self, inputs: Tensor, rows: Tensor | None, offsets: Tensor, with_terms: bool
    ) -> Encoded:
        """Position i reads inputs[rows[i]], or inputs[i] without `rows`.

        Sequence s is the positions from offsets[s] to offsets[s + 1]. An empty one pools to zero.
        """
