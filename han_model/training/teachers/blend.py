"""The linear models and networks, blended: better than each, but slow and without reasons."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional

from han_model.evaluation.calibration import Validation
from han_model.frozen import FrozenHan
from han_model.network import Han
from han_model.text.batch import Batch
from han_model.training.teachers.linear import Linear, combine, fit_shares, main_directions

# The student's embedding gains a column a class, within these limits, for the linear models' word
# weights, which are scaled to this deviation.
_EXTRA_COLUMNS, _EXTRA_DEVIATION = (8, 64), 0.2


@dataclass(frozen=True)
class Blend:
    linear: Linear
    networks: tuple[FrozenHan, ...]
    member_shares: np.ndarray  # of the models in `linear`
    shares: np.ndarray  # the linear blend's, the networks', and a bias
    projection: np.ndarray  # [classes, extra columns]

    @classmethod
    def fit(cls, members: list[Linear], network: Han, validation: Validation) -> "Blend":
        held_out, targets, multi_label, _ = validation
        logits = np.stack([member(held_out) for member in members])
        member_shares = fit_shares(logits, targets, multi_label)
        linear, frozen = combine(members, member_shares), (FrozenHan(network),)
        shares = fit_shares(_logits(linear, frozen, held_out), targets, multi_label)
        directions = main_directions(linear.word_weights(), _EXTRA_COLUMNS, _EXTRA_DEVIATION)
        return cls(linear, frozen, member_shares, shares, directions)

    def renewed(self, members: list[Linear], network: Han) -> "Blend":
        """With other linear models, and one more network."""
        linear = combine(members, self.member_shares)
        return replace(self, linear=linear, networks=(*self.networks, FrozenHan(network)))

    def new_student(self, network: Han) -> Han:
        """A copy with the extra embedding columns, which start with no effect."""
        weights, columns = network.state_dict(), self.projection.shape[1]
        for name in ("embedding.weight", "words.input.weight"):
            weights[name] = functional.pad(weights[name], (0, columns))
        student = Han(replace(network.shape, embedding=network.shape.embedding + columns))
        student.to(network.head.weight.device).load_state_dict(weights)
        return student

    def write_word_weights(self, student: Han) -> None:
        """Fill the extra columns: a rare word comes up too seldom for its weight to be learnt."""
        extra = torch.from_numpy(self.linear.word_weights() @ self.projection)
        student.embedding.weight.detach()[:, -extra.shape[1] :].copy_(extra)

    def __call__(self, documents: Batch) -> np.ndarray:
        """Calibrated logits."""
        logits = _logits(self.linear, self.networks, documents)
        return np.tensordot(self.shares[:-1], logits, 1) + self.shares[-1]


def _logits(linear: Linear, networks: tuple[FrozenHan, ...], documents: Batch) -> np.ndarray:
    logits = [network(documents).logits.cpu().numpy() for network in networks]
    return np.stack([linear(documents), np.mean(logits, axis=0)])
