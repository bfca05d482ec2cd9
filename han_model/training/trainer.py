"""Training from end to end: text in, and a calibrated model out, with an estimate of its worth."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from han_model.checkpoint import Calibration, Checkpoint
from han_model.errors import Setting, UsageError
from han_model.evaluation.calibration import Validation
from han_model.evaluation.profile import validation_profile
from han_model.evaluation.targets import Examples, make_targets
from han_model.network import Han
from han_model.runtime.devices import choose_device
from han_model.runtime.threads import within_quota
from han_model.training import embeddings
from han_model.training.cross_validation import cross_validate
from han_model.training.data.corpus import Corpus, read_corpus
from han_model.training.data.folds import FEWEST_LABELLED, Fold, given_fold, make_folds
from han_model.training.loop import Loop
from han_model.training.progress import Report
from han_model.training.recipe import Recipe
from han_model.training.snapshots import Snapshots
from han_model.training.stages import SMALL_CORPUS, Stages, Trial
from han_model.training.teachers.classifier import label_with
from han_model.training.teachers.encoder import LENT_WORDS, MOST_WORDS, EncoderTeacher
from han_model.training.teachers.transformer import Transformer


def train(
    examples: Examples,
    recipe: Recipe = Recipe(),  # noqa: B008 - it is frozen
    device: str = "auto",
    folder: Path | None = None,
    report: Report = lambda done, caption: None,
    validation: Examples | None = None,
    classes: Mapping[str, str] | None = None,
    picked: np.ndarray | None = None,
) -> Checkpoint:
    """With a `folder`, progress is kept there, and the same call resumes from it.

    `validation` is measured on, in place of a part of the examples, and never trained on. `classes`
    has names, for labels by position, and descriptions, for an encoder.
    `picked` marks the examples that were chosen for being hard, which would mislead validation.
    Call `remove_snapshots` once the model is saved.
    """
    started, device = time.monotonic(), choose_device(device)
    with within_quota(), torch.random.fork_rng(devices=[0] if device == "cuda" else []):
        training = Training(examples, recipe, device, report, classes or {})
        checkpoint = training.run(folder, validation, picked)
    checkpoint.training["seconds"] = round(time.monotonic() - started)
    return checkpoint


def _needless_classes() -> UsageError:
    return UsageError(
        Setting("classes"),
        " needs an encoder to read them, or labels such as [0, 1, 0] to name: give an encoder as ",
        Setting("teacher"),
    )


class Training:
    def __init__(
        self,
        examples: Examples,
        recipe: Recipe,
        device: str,
        report: Report,
        classes: Mapping[str, str],
    ) -> None:
        self._examples, self._recipe, self._classes = examples, recipe, classes
        self._device, self._report = device, report
        if recipe.teacher:
            report(0, "loading the teacher")
        self._teacher = teacher = Transformer(recipe.teacher, device) if recipe.teacher else None
        self._encoder = teacher if teacher and not teacher.is_classifier else None
        self._check_settings()
        report(0, "reading the corpus")
        lent = self._encoder.common_words(LENT_WORDS) if self._encoder else []
        max_words = min(recipe.max_words, MOST_WORDS) if self._encoder else recipe.max_words
        self._corpus: Corpus = read_corpus(examples, max_words, recipe.punkt_language, lent)
        self._read_by_teacher = 0
        if self._encoder and not classes and not any(self._corpus.labels):
            raise UsageError(
                "an encoder needs something to teach: give labels as ",
                Setting("inputs"),
                ", or the classes' names as ",
                Setting("classes"),
            )
        if teacher and teacher.is_classifier:
            self._targets, self._read_by_teacher = label_with(
                teacher, self._corpus, examples, report
            )
            self._own_labels = self._targets.labelled.sum() - self._read_by_teacher
        else:
            self._targets = make_targets(self._corpus.labels, list(classes) or None, recipe.task)
            self._own_labels = self._targets.labelled.sum()
        if classes and not (self._encoder or self._targets.by_position):
            raise _needless_classes()
        if classes and (others := self._targets.classes[len(classes) :]):
            raise UsageError(
                Setting("classes"), f" lacks labels of the input, such as {others[:3]}"
            )

    def _check_settings(self) -> None:
        recipe = self._recipe
        if self._classes and self._teacher and not self._encoder:
            raise _needless_classes()
        if self._classes and recipe.task == "score":
            raise UsageError("a score has no classes: leave out ", Setting("classes"))
        if self._encoder and recipe.embeddings:
            raise UsageError("an encoder gives the word vectors: leave out ", Setting("embeddings"))
        if self._teacher and not self._encoder and recipe.task:
            raise UsageError("a classifier's task is its own: leave out ", Setting("task"))

    def run(
        self, folder: Path | None, validation: Examples | None, picked: np.ndarray | None = None
    ) -> Checkpoint:
        corpus, targets, recipe = self._corpus, self._targets, self._recipe
        folds = [given_fold(corpus, targets, validation)] if validation else self._folds(picked)
        kind = "levels of a score" if targets.scale else "classes"
        counts = f"{len(corpus.labels):,} documents, {self._own_labels:,} of them labelled"
        self._report(1, f"{counts}; {len(targets.classes)} {kind}")
        snapshots = Snapshots(folder, self._identity(folds))
        small = not folds or len(folds[0].training) < SMALL_CORPUS
        start = self._start(snapshots)
        stages = Stages(corpus, targets, recipe, start, self._device, small, bool(validation))
        nothing = np.empty(0, np.int64)
        unvalidated = Validation(corpus.documents.take(nothing), targets[nothing], *targets.kind)
        loop = Loop(unvalidated, recipe, self._report, snapshots)
        if not folds:
            return self._checkpoint(stages.final(loop, None), Calibration(), self._record([], None))

        trial, held_out = cross_validate(stages, loop, folds)
        network = stages.final(loop, trial) if small and not validation else trial.network
        model = self._checkpoint(network, held_out.calibration(), self._record(folds, trial))
        # The words that would be unknown, had a held-out document not been read for the vocabulary.
        rare = (corpus.uses == 1) & ~corpus.lent & (not validation)
        found = held_out.validation.documents, held_out.logits
        profile = validation_profile(model, *found, rare if self._encoder or validation else None)
        if stages.encoder_decides:  # so many labels a class say nothing of the corpus's shares
            profile["label_shares"] = None
        model.training["validation"] = {**held_out.estimate(), "profile": profile}
        model.training["documents"]["trained_on_all"] = small
        return model

    def _folds(self, picked: np.ndarray | None) -> list[Fold]:
        worded = self._corpus.worded
        picked = np.zeros_like(worded) if picked is None else picked
        folds = make_folds(self._corpus, self._targets, self._recipe.seed, picked[worded])
        if not folds and not self._encoder:
            different = len(np.unique(self._corpus.fingerprints[self._targets.labelled]))
            raise UsageError(
                f"{different} different labelled documents are too few: training needs "
                f"{FEWEST_LABELLED} or more, and hundreds to be of use, or an encoder as ",
                Setting("teacher"),
            )
        return folds

    def _identity(self, folds: list[Fold]) -> str:
        teacher = self._teacher and self._teacher.fingerprint
        settings = self._recipe, teacher, dict(self._classes), self._corpus.labels
        identity = hashlib.sha256(repr(settings).encode())
        for array in self._corpus.documents:
            identity.update(array.data)
        for fold in folds:
            for array in (*fold.validation.documents, fold.validation.targets):
                identity.update(array.tobytes())
        return identity.hexdigest()

    def _start(self, snapshots: Snapshots) -> np.ndarray | EncoderTeacher:
        recipe, corpus, targets = self._recipe, self._corpus, self._targets
        if self._encoder:
            text = corpus, self._examples, targets, self._classes
            teacher = EncoderTeacher(self._encoder, *text, recipe.embedding, self._report)
            self._read_by_teacher = len(teacher.read)
            return teacher
        if recipe.embeddings:
            return embeddings.read_vectors(Path(recipe.embeddings), corpus.segmenter, recipe.seed)
        if saved := snapshots.load("vectors")[0]:
            return saved["vectors"].numpy()
        self._report(0, "learning word vectors")
        vectors = embeddings.learn_vectors(corpus, ~targets.labelled | targets.soft, recipe)
        snapshots.save("vectors", {"vectors": torch.from_numpy(vectors)})
        return vectors

    def _record(self, folds: list[Fold], trial: Trial | None) -> dict[str, Any]:
        corpus, targets, recipe = self._corpus, self._targets, asdict(self._recipe)
        for name in ("embeddings", "teacher"):  # a path would say too much of the trainer's machine
            if recipe[name] and Path(recipe[name]).exists():
                recipe[name] = Path(recipe[name]).resolve().name
        examples = targets.examples().round().astype(int).tolist()
        stages = trial.stages if trial else {}
        return {
            "documents": {
                "labelled": int(self._own_labels),
                "unlabelled": int(len(corpus.labels) - self._own_labels),
                "without_words": int((~corpus.worded).sum()),
                "training": len(folds[0].training) if folds else int(self._own_labels),
                "validation": sum(len(fold.validation.targets) for fold in folds),
                "copies_of_validation": sum(fold.copies for fold in folds),
                "by_label": dict(zip(targets.classes, examples, strict=True)),
            },
            "teacher": self._teacher
            and {
                "name": recipe["teacher"],
                "kind": "encoder" if self._encoder else "classifier",
                "fingerprint": self._teacher.fingerprint,
                "documents_read": self._read_by_teacher,
                "descriptions": {name: text for name, text in self._classes.items() if text},
            },
            "recipe": recipe,
            "epochs": {name: [one._asdict() for one in stages[name].epochs] for name in stages},
            "chosen": trial.chosen if trial else "student",
        }

    def _checkpoint(self, network: Han, calibration: Calibration, record: Any) -> Checkpoint:
        weights = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
        weights["embedding.weight"] = weights["embedding.weight"].astype(np.float16)
        segmenter, targets = self._corpus.segmenter, self._targets
        text = segmenter.vocabulary, segmenter.punkt
        labels, scored = (targets.classes, targets.multi_label), bool(targets.scale)
        return Checkpoint(network.shape, weights, *text, *labels, calibration, record, scored)
