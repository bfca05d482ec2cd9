"""The linear models and networks, blended: better than each, but slow and without reasons."""

import copy
import dataclasses
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from han_model.network import Han
from han_model.text.batch import Batch
from han_model.training.linear import Linear, blend, fit_shares

_HINT_COLUMNS, _HINT_DEVIATION = (8, 64), 0.2


@dataclass(frozen=True)
class Teacher:
    linear: Linear
    networks: tuple[Han, ...]
    multi_label: bool
    member_shares: np.ndarray
    shares: np.ndarray  # the linear blend's, the networks', and a bias
    hint_directions: np.ndarray

    @classmethod
    def fit(
        cls,
        members: list[Linear],
        network: Han,
        held_out: Batch,
        answers: np.ndarray,
        multi_label: bool,
    ) -> "Teacher":
        logits = np.stack([member(held_out) for member in members])
        member_shares = fit_shares(logits, answers, multi_label)
        linear, frozen = blend(members, member_shares), (copy.deepcopy(network).freeze(),)
        shares = fit_shares(_opinions(linear, frozen, held_out), answers, multi_label)
        directions = _main_directions(linear.word_weights())
        return cls(linear, frozen, multi_label, member_shares, shares, directions)

    def renewed(self, members: list[Linear], network: Han) -> "Teacher":
        """With other linear models, and one more network."""
        networks = (*self.networks, copy.deepcopy(network).freeze())
        linear = blend(members, self.member_shares)
        return dataclasses.replace(self, linear=linear, networks=networks)

    def new_student(self, network: Han) -> Han:
        """A copy with more embedding columns for the hints, which start with no effect."""
        weights, columns = network.state_dict(), self.hint_directions.shape[1]
        for name in ("embedding.weight", "words.input.weight"):
            weights[name] = functional.pad(weights[name], (0, columns))
        student = Han(
            dataclasses.replace(network.shape, embedding=network.shape.embedding + columns)
        )
        student.to(network.head.weight.device).load_state_dict(weights)
        return student

    def give_hints(self, student: Han) -> None:
        """Write in the linear weights: a rare word comes up too seldom for them to be learnt."""
        hints = torch.from_numpy(self.linear.word_weights() @ self.hint_directions)
        with torch.no_grad():
            student.embedding.weight[:, -hints.shape[1] :].copy_(hints)

    def __call__(self, documents: Batch) -> np.ndarray:
        """Calibrated logits."""
        opinions = _opinions(self.linear, self.networks, documents)
        return np.tensordot(self.shares[:-1], opinions, 1) + self.shares[-1]


def _opinions(linear: Linear, networks: tuple[Han, ...], documents: Batch) -> np.ndarray:
    logits = [network(documents).logits.cpu().numpy() for network in networks]
    return np.stack([linear(documents), np.mean(logits, axis=0)])


def _main_directions(word_weights: np.ndarray) -> np.ndarray:
    """[classes, hint columns]"""
    classes = word_weights.shape[1]
    strongest_first = np.linalg.eigh(word_weights.T @ word_weights)[1][:, ::-1]
    directions = strongest_first[:, np.arange(np.clip(classes, *_HINT_COLUMNS)) % classes]
    return np.asarray(directions * _HINT_DEVIATION / ((word_weights @ directions).std() + 1e-9))
