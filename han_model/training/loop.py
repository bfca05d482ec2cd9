"""The training loop: one network, epoch by epoch, with a snapshot after each."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from han_model.evaluation.calibration import Validation
from han_model.network import Han
from han_model.training.data.batches import Batches
from han_model.training.progress import Report
from han_model.training.recipe import Recipe
from han_model.training.snapshots import Snapshots
from han_model.training.state import TrainState, logits_of, section


class Epoch(NamedTuple):
    number: int  # from 1
    score: float
    loss: float


class Result(NamedTuple):
    network: Han
    epochs: list[Epoch]
    kept: Epoch  # the one that `network` is from


@dataclass(frozen=True)
class Loop:
    validation: Validation
    recipe: Recipe
    report: Report
    snapshots: Snapshots
    prefix: str = ""  # of each stage's name, to tell folds apart
    soft: bool = False  # whether the validation labels are a model's

    def fit(self, name: str, network: Han, batches: Batches, most_epochs: int) -> Result:
        """Go on while the loss falls. More training tends to help, so a later epoch wins a tie."""
        state, saved, notes = self._resume(name, network, batches)
        epochs, kept = [Epoch(*one) for one in notes or []], section(saved, "kept")
        while len(epochs) < most_epochs and not self._has_stalled(epochs):
            caption = f"{name}, epoch {len(epochs) + 1}"
            self._epoch(state, batches, len(epochs), caption)
            score, loss = self.judge(caption, logits_of(state.average, self.validation.documents))
            epochs.append(Epoch(len(epochs) + 1, round(score, 5), loss))
            if self._epoch_to_keep(epochs) is epochs[-1]:
                kept = {key: value.clone() for key, value in state.average.state_dict().items()}
            saved = state.tensors() | {f"kept/{key}": value for key, value in kept.items()}
            self.snapshots.save(self.prefix + name, saved, epochs)
        network.load_state_dict(kept)
        return Result(network, epochs, self._epoch_to_keep(epochs))

    def fit_without_validation(self, name: str, network: Han, batches: Batches, epochs: int) -> Han:
        state, _, done = self._resume(name, network, batches)
        for number in range(done or 0, epochs):
            self._epoch(state, batches, number, f"{name}, epoch {number + 1} of {epochs}")
            self.snapshots.save(self.prefix + name, state.tensors(), number + 1)
        return state.average

    def judge(self, caption: str, logits: np.ndarray) -> tuple[float, float]:
        """Report, and give, the validation score and loss."""
        score, loss = self.validation.score(logits)
        shown = f"Spearman {score:.3f}" if self.validation.scale else f"{score:.2%}"
        measure = "agreement" if self.soft else "validation"
        self.report(1, f"{self.prefix}{caption}: {measure} {shown}, loss {loss:.4f}")
        return score, loss

    def is_no_worse(self, one: Epoch, other: Epoch) -> bool:
        return is_no_worse(one.loss, other.loss, len(self.validation.targets))

    def _resume(self, name: str, network: Han, batches: Batches) -> tuple[TrainState, dict, Any]:
        """The state to train from, and the tensors and notes of its snapshot, if there is one."""
        state = TrainState(
            network, batches.recipe, self.validation.multi_label, self.validation.scale
        )
        saved, notes = self.snapshots.load(self.prefix + name)
        if saved:
            state.restore(saved)
            self.report(1, f"{self.prefix}{name}: resuming")
        return state, saved, notes

    def _epoch(self, state: TrainState, batches: Batches, number: int, caption: str) -> None:
        torch.manual_seed(self.recipe.seed * 100_003 + number)  # so that resuming changes nothing
        steps = batches.steps
        for step, batch in enumerate(batches.epoch(number)):
            self.report(step / steps, self.prefix + caption)
            state.step(batch)

    def _epoch_to_keep(self, epochs: list[Epoch]) -> Epoch:
        return next(one for one in reversed(epochs) if self.is_no_worse(one, _best(epochs)))

    def _has_stalled(self, epochs: list[Epoch]) -> bool:
        return bool(epochs) and len(epochs) - _best(epochs).number >= self.recipe.patience


def is_no_worse(loss: float, other: float, documents: int) -> bool:
    """Within the noise of a validation set of this size."""
    return bool(loss <= other * (1 + documents**-0.5))


def _best(epochs: list[Epoch]) -> Epoch:
    return min(epochs, key=lambda one: one.loss)
