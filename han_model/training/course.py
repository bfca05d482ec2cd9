"""Training one network in rounds, from labels or from a teacher. Each round's end is saved."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from han_model.evaluation.calibration import validate
from han_model.network import Han, Shape
from han_model.text.batch import Batch
from han_model.training.learner import Learner, logits_of, section
from han_model.training.lessons import Labelled, Taught
from han_model.training.recipe import Recipe
from han_model.training.snapshots import Snapshots
from han_model.training.targets import Targets
from han_model.training.teacher import Teacher

# Shares of `max_rounds` with a teacher: while some documents are held out, and after that.
_TAUGHT_SHARE, _TAUGHT_FURTHER_SHARE = 1 / 6, 1 / 3

# Gets the share of the current phase that is done, and a caption. A share of 1 is a result.
Report = Callable[[float, str], None]


class Round(NamedTuple):
    number: int  # from 1
    score: float
    loss: float


class Result(NamedTuple):
    network: Han
    rounds: list[Round]
    kept: Round  # the network's


@dataclass(frozen=True)
class Course:
    documents: Batch
    targets: Targets
    training: np.ndarray
    validation: np.ndarray
    recipe: Recipe
    device: str
    report: Report
    snapshots: Snapshots

    def learn_labels(self, vectors: np.ndarray) -> Result:
        learner = self._beginner(vectors, self.recipe)
        lessons = Labelled(self.documents, self.targets, self.training, self.recipe)
        return self._validated("alone", learner, lessons, self.recipe.max_rounds)

    def learn_all_labels(self, vectors: np.ndarray, rounds: int) -> Han:
        """Start again from other weights, with the validation documents among the rest."""
        recipe = dataclasses.replace(self.recipe, seed=self.recipe.seed + 1)
        everything = np.flatnonzero(self.targets.labelled)
        lessons = Labelled(self.documents, self.targets, everything, recipe)
        return self._unvalidated("alone on all", self._beginner(vectors, recipe), lessons, rounds)

    def follow(self, teacher: Teacher, student: Han) -> Result:
        usable = np.union1d(self.training, np.flatnonzero(~self.targets.labelled))
        lessons = Taught(self.documents, teacher, usable, self.recipe.seed)
        rounds = math.ceil(_TAUGHT_SHARE * self.recipe.max_rounds)
        return self._validated("taught", self._pupil(teacher, student), lessons, rounds)

    def follow_further(self, teacher: Teacher, student: Han) -> Han:
        everything = np.arange(self.documents.documents)
        lessons = Taught(self.documents, teacher, everything, self.recipe.seed + 1)
        rounds = math.ceil(_TAUGHT_FURTHER_SHARE * self.recipe.max_rounds)
        return self._unvalidated("taught on all", self._pupil(teacher, student), lessons, rounds)

    def validate(self, logits: np.ndarray) -> tuple[float, float]:
        return validate(logits, self.targets[self.validation], self.targets.multi_label)

    def is_no_worse(self, one: Round, other: Round) -> bool:
        """As far as so many validation documents can tell."""
        return one.loss <= other.loss * (1 + len(self.validation) ** -0.5)

    def _validated(
        self, name: str, learner: Learner, lessons: Labelled | Taught, most_rounds: int
    ) -> Result:
        """Go on while the loss falls. More training tends to help, so a later round wins a tie."""
        state, saved = self._resume(name, learner)
        rounds, kept = [Round(*one) for one in saved or []], section(state, "kept")
        held_out = self.documents.take(self.validation)
        while len(rounds) < most_rounds and not self._has_stalled(rounds):
            caption = f"{name}, round {len(rounds) + 1}"
            self._round(learner, lessons, len(rounds), caption)
            score, loss = self.validate(logits_of(learner.average, held_out))
            rounds.append(Round(len(rounds) + 1, round(score, 5), loss))
            if self._round_to_keep(rounds) is rounds[-1]:
                kept = {key: value.clone() for key, value in learner.average.state_dict().items()}
            state = learner.state() | {f"kept/{key}": value for key, value in kept.items()}
            self.snapshots.save(name, state, rounds)
            self.report(1, f"{caption}: validation {score:.2%}, loss {loss:.4f}")
        learner.network.load_state_dict(kept)
        return Result(learner.network, rounds, self._round_to_keep(rounds))

    def _unvalidated(
        self, name: str, learner: Learner, lessons: Labelled | Taught, rounds: int
    ) -> Han:
        for number in range(self._resume(name, learner)[1] or 0, rounds):
            self._round(learner, lessons, number, f"{name}, round {number + 1} of {rounds}")
            self.snapshots.save(name, learner.state(), number + 1)
        return learner.average

    def _resume(self, name: str, learner: Learner) -> tuple[dict[str, torch.Tensor], Any]:
        if not (snapshot := self.snapshots.load(name)):
            return {}, None
        learner.restore(snapshot[0])
        self.report(1, f"{name}: resuming")
        return snapshot

    def _round_to_keep(self, rounds: list[Round]) -> Round:
        return next(one for one in reversed(rounds) if self.is_no_worse(one, _best(rounds)))

    def _has_stalled(self, rounds: list[Round]) -> bool:
        return bool(rounds) and len(rounds) - _best(rounds).number >= self.recipe.patience

    def _round(
        self, learner: Learner, lessons: Labelled | Taught, number: int, caption: str
    ) -> None:
        torch.manual_seed(self.recipe.seed * 100_003 + number)
        steps = lessons.steps
        for step, lesson in enumerate(lessons.round(number)):
            self.report(step / steps, caption)
            learner.learn(lesson)

    def _beginner(self, vectors: np.ndarray, recipe: Recipe) -> Learner:
        examples, multi_label = self.targets.examples(), self.targets.multi_label
        words, width = vectors.shape
        shape = Shape(words, len(examples), width, recipe.hidden, recipe.cell, recipe.pooling)
        torch.manual_seed(recipe.seed)
        network = Han(shape, recipe.dropout)
        # Starting from the classes' shares spares the first steps on unbalanced data.
        shares = torch.from_numpy((examples + 0.5) / (self.targets.labelled.sum() + 1))
        with torch.no_grad():
            network.embedding.weight.copy_(torch.from_numpy(vectors))
            network.head.bias.copy_(shares.logit() if multi_label else shares.log())
        return Learner(network.to(self.device), recipe, multi_label)

    def _pupil(self, teacher: Teacher, student: Han) -> Learner:
        teacher.give_hints(student)
        recipe = self.recipe
        recipe = dataclasses.replace(
            recipe, embedding_rate=recipe.taught_embedding_rate, head_rate=recipe.learning_rate
        )
        return Learner(student, recipe, self.targets.multi_label)


def _best(rounds: list[Round]) -> Round:
    return min(rounds, key=lambda one: one.loss)
