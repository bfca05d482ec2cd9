"""The stages that make a network from one set of labels, tried on a fold and then run on all."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from han_model.checkpoint import Shape
from han_model.evaluation.targets import Targets
from han_model.network import Han
from han_model.training.data import batches
from han_model.training.data.corpus import Corpus
from han_model.training.data.extras import WithExtras
from han_model.training.loop import Loop, Result
from han_model.training.recipe import WIDTHS, Recipe
from han_model.training.teachers import linear
from han_model.training.teachers.blend import Blend
from han_model.training.teachers.encoder import EncoderTeacher
from han_model.training.teachers.head import fit_head

# With fewer training documents than this, batches are smaller, distillation is worth trying, and
# the validation documents are too many to spare, so the last steps train on them too.
SMALL_CORPUS = 20_000
# Epochs as shares of `max_rounds`. A network that will be blended need not be at its very best.
_BLENDED_SHARE = 1 / 2
_BLENDED_WORDS = 1_100_000  # a round at most: on much text, the linear models carry the blend
# Distillation's: while documents are held out, and after that.
_DISTILLATION_SHARE, _FINAL_DISTILLATION_SHARE = 1 / 6, 1 / 3
# Past these the linear models are slow to fit.
_LINEAR_DOCUMENTS, _LINEAR_DOCUMENTS_TIMES_CLASSES = 50_000, 2_000_000
# With up to so many classes, as many attention units do, and a narrow network may. With more, it
# loses accuracy on new text that held-out documents do not show.
_FEW_CLASSES = 16

# An encoder's student: its epochs as shares of `max_rounds`, on a fold and at the end.
_STUDENT_SHARE, _FINAL_STUDENT_SHARE = 1 / 4, 1 / 2
_ENCODER_EMBEDDING_RATE = 3e-4  # its vectors were not made for this corpus, so they have to move
# Labelled documents are repeated until they are this share of the unlabelled: if few, and if many.
_LABELLED_SHARE, _MANY_LABELS_SHARE = 0.15, 0.5
# A teacher's soft targets leave little to memorise, so its student needs less noise.
_STUDENT: dict[str, Any] = {"dropout": 0.15, "word_removal": 0.08}
# From so many labels on, the linear models know what the encoder does not.
_LABELS_FOR_A_BLEND = 1000


class Trial(NamedTuple):
    """What came of training with some documents held out."""

    network: Han
    stages: dict[str, Result]  # those that validation steered
    chosen: str
    blend: Blend | None = None  # the teacher of `network`, if that is a student


@dataclass(frozen=True)
class Stages:
    """Words start from `start`: fixed vectors, or an encoder that also labels the unlabelled."""

    corpus: Corpus
    targets: Targets
    recipe: Recipe
    start: np.ndarray | EncoderTeacher
    device: str
    small: bool
    trial_is_final: bool = False  # where the validation documents are not the corpus's

    @property
    def widths(self) -> list[int]:
        """Those worth trying, narrowest first."""
        if self.recipe.hidden:
            return [self.recipe.hidden]
        return list(WIDTHS if len(self.targets.classes) <= _FEW_CLASSES else WIDTHS[-1:])

    @property
    def encoder_decides(self) -> bool:
        """Whether most targets are an encoder's. Then one stage of a fixed length does it all."""
        if not isinstance(self.start, EncoderTeacher):
            return False
        labels = self.targets.labelled.sum()
        return bool(labels < min(_LABELS_FOR_A_BLEND, len(self.start.read) - labels))

    def trial(
        self, loop: Loop, training: np.ndarray, members: list[linear.Linear], hidden: int
    ) -> Trial:
        recipe = self.recipe
        setup = self._supervision(training, hidden, recipe.seed)
        if self.encoder_decides:
            epochs = self._epochs(_FINAL_STUDENT_SHARE if self.trial_is_final else _STUDENT_SHARE)
            return Trial(loop.fit_without_validation("student", *setup, epochs), {}, "student")
        blended = self.small and recipe.distillation
        words = np.diff(self.corpus.documents.word_offsets())[training].sum()
        brief = blended and not self.targets.multi_label  # its rare labels are slow to learn
        epochs = self._epochs(min(_BLENDED_SHARE, _BLENDED_WORDS / max(words, 1)) if brief else 1)
        supervised = loop.fit("supervised", *setup, epochs)
        trial = Trial(supervised.network, {"supervised": supervised}, "supervised")
        if not (blended and members):
            return trial
        blend = Blend.fit(members, supervised.network, loop.validation)
        if loop.judge("blend", blend(loop.validation.documents))[1] >= supervised.kept.loss:
            return trial
        usable = np.union1d(training, np.flatnonzero(~self.targets.labelled))
        task = self._distillation(blend, blend.new_student(supervised.network), usable, recipe.seed)
        epochs = self._epochs(_DISTILLATION_SHARE + self.trial_is_final * _FINAL_DISTILLATION_SHARE)
        trial.stages["distillation"] = distilled = loop.fit("distillation", *task, epochs)
        # The student is usually the better, so it has to lose clearly.
        if not loop.is_no_worse(distilled.kept, supervised.kept):
            return trial
        return Trial(distilled.network, trial.stages, "distillation", blend)

    def final(self, loop: Loop, trial: Trial | None) -> Han:
        """Start again from other weights with no document held out, and do as `trial` did."""
        recipe, labelled = self.recipe, np.flatnonzero(self.targets.labelled)
        hidden = trial.network.shape.hidden if trial else self.widths[0]
        setup = self._supervision(labelled, hidden, recipe.seed + 1)
        if not trial or self.encoder_decides:
            epochs = self._epochs(_FINAL_STUDENT_SHARE)
            return loop.fit_without_validation("final student", *setup, epochs)
        epochs = trial.stages["supervised"].kept.number
        network = loop.fit_without_validation("final supervised", *setup, epochs)
        if not trial.blend:
            return network
        blend = trial.blend.renewed(self.fit_linear(labelled), network)
        everything = np.arange(self.corpus.documents.documents)
        task = self._distillation(blend, trial.network, everything, recipe.seed + 1)
        epochs = self._epochs(_FINAL_DISTILLATION_SHARE)
        return loop.fit_without_validation("final distillation", *task, epochs)

    def fit_linear(self, documents: np.ndarray) -> list[linear.Linear]:
        """The first is the baseline."""
        targets, kind = self.targets, self.targets.kind
        room = min(_LINEAR_DOCUMENTS, _LINEAR_DOCUMENTS_TIMES_CLASSES // len(targets.classes))
        shuffled = np.random.default_rng(self.recipe.seed).permutation(documents)
        chosen = shuffled[np.argsort(targets.soft[shuffled], kind="stable")][:room]
        batch = self.corpus.documents.take(chosen)
        members = linear.fit_members(batch, targets[chosen], self.corpus.words, *kind)
        if isinstance(self.start, EncoderTeacher):
            # The encoder is too slow for synthetic documents, but the sum of its words is not.
            features, words = members[0].features, self.start.words
            head = fit_head(features(batch)[:, : len(words)] @ words, targets[chosen], *kind)
            weights = np.zeros_like(members[0].weights)
            weights[: len(words)], weights[-1] = words @ head[:-1], head[-1]
            members.append(linear.Linear(features, weights))
        return members

    def _epochs(self, share: float) -> int:
        return math.ceil(share * self.recipe.max_rounds)

    def _supervision(self, documents: np.ndarray, hidden: int, seed: int) -> tuple[Han, WithExtras]:
        """A new network, and the batches to train it on, given these documents' labels."""
        recipe, targets = replace(self.recipe, seed=seed), self.targets
        size = batches.SMALL_BATCH_DOCUMENTS if self.small else batches.BATCH_DOCUMENTS
        if isinstance(self.start, np.ndarray):
            vectors, word_targets = self.start, None
        else:
            others, soft_targets, word_targets, vectors = self.start.teach(documents)
            recipe = replace(recipe, embedding_rate=_ENCODER_EMBEDDING_RATE)
            if self.encoder_decides:
                recipe, size = replace(recipe, **_STUDENT), batches.BATCH_DOCUMENTS
            targets = targets.with_soft(others, soft_targets)
            share = _LABELLED_SHARE if self.encoder_decides else _MANY_LABELS_SHARE
            copies = math.ceil(share * len(others) / max(len(documents), 1)) or 1
            documents = np.append(documents.repeat(copies), others)
        (words, width), classes = vectors.shape, len(targets.classes)
        has_few_cues = recipe.pooling != "featurewise" and classes <= _FEW_CLASSES
        attention = _FEW_CLASSES if has_few_cues else None
        shape = Shape(words, classes, width, hidden, recipe.cell, recipe.pooling, attention)
        torch.manual_seed(seed)
        network = Han(shape, recipe.dropout, torch.tensor(vectors))
        # Starting from the classes' shares spares the first steps on unbalanced data.
        shares = torch.from_numpy((targets.examples() + 0.5) / (targets.labelled.sum() + 1))
        network.head.bias.detach().copy_(shares.logit() if targets.multi_label else shares.log())
        data = batches.LabelledBatches(self.corpus.documents, targets, documents, recipe, size)
        return network.to(self.device), WithExtras(data, self.corpus, targets, word_targets)

    def _distillation(
        self, blend: Blend, student: Han, documents: np.ndarray, seed: int
    ) -> tuple[Han, WithExtras]:
        """The student, made ready, and the blend's batches to train it on."""
        blend.write_word_weights(student)
        recipe = replace(self.recipe, seed=seed, head_rate=self.recipe.learning_rate)
        recipe = replace(recipe, embedding_rate=recipe.student_embedding_rate)
        text, multi_label = self.corpus.documents, self.targets.multi_label
        data = batches.DistillationBatches(text, blend, multi_label, documents, recipe)
        return student, WithExtras(data, self.corpus, self.targets)
