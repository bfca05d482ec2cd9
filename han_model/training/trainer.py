"""Training from end to end: labelled text in, a calibrated model out."""

import dataclasses
import hashlib
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from han_model.checkpoint import Calibration, Checkpoint
from han_model.evaluation.calibration import calibrate
from han_model.evaluation.profile import validation_profile
from han_model.network import Han
from han_model.runtime.devices import choose_device
from han_model.training import embeddings, linear
from han_model.training.course import Course, Report, Result
from han_model.training.data.corpus import Corpus, Examples, read_corpus
from han_model.training.learner import logits_of
from han_model.training.lessons import SMALL_CORPUS
from han_model.training.recipe import Recipe
from han_model.training.snapshots import Snapshots
from han_model.training.targets import make_targets, split
from han_model.training.teacher import Teacher

# Past these the linear models are slow to fit.
_LINEAR_DOCUMENTS, _LINEAR_DOCUMENTS_TIMES_CLASSES = 50_000, 2_000_000
_WORD2VEC_PASSES_OVER_UNLABELLED, _MOST_WORD2VEC_WORDS = 5, 200_000_000


def train(
    examples: Examples,
    recipe: Recipe = Recipe(),  # noqa: B008 - it is frozen
    device: str = "auto",
    folder: Path | None = None,
    report: Report = lambda done, caption: None,
) -> Checkpoint:
    """With a `folder`, progress is kept there, and the same call resumes from it."""
    started, device = time.monotonic(), choose_device(device)
    report(0, "reading")
    corpus = read_corpus(examples, recipe.max_words, recipe.punkt_language)
    with torch.random.fork_rng(devices=[0] if device == "cuda" else []):
        checkpoint = Training(corpus, recipe, device, folder, report).run()
    checkpoint.training["seconds"] = round(time.monotonic() - started)
    return checkpoint


class Training:
    def __init__(
        self, corpus: Corpus, recipe: Recipe, device: str, folder: Path | None, report: Report
    ) -> None:
        self._corpus, self._recipe, self._report = corpus, recipe, report
        self._targets = targets = make_targets(corpus.labels)
        training, validation = split(targets, corpus.fingerprints, recipe.seed)
        self._held_out, self._answers = corpus.documents.take(validation), targets[validation]
        identity = hashlib.sha256(repr((recipe, corpus.labels)).encode())
        for array in corpus.documents:
            identity.update(array.data)
        snapshots = Snapshots(folder, identity.hexdigest())
        self._course = Course(
            corpus.documents, targets, training, validation, recipe, device, report, snapshots
        )
        kind = "labels, several a document" if targets.multi_label else "classes"
        report(
            1,
            f"{len(training):,} documents to train on, {len(validation):,} to validate on, "
            f"{(~targets.labelled).sum():,} unlabelled; {len(targets.classes)} {kind}",
        )

    def run(self) -> Checkpoint:
        course, multi_label = self._course, self._targets.multi_label
        vectors = self._word_vectors()
        self._report(0, "fitting the linear models")
        members = self._fit_linear(course.training)
        baseline = course.validate(members[0](self._held_out))[0]

        results = {"alone": (alone := course.learn_labels(vectors))}
        small = len(course.training) < SMALL_CORPUS
        teacher = self._teacher(members, alone) if small and self._recipe.teacher else None
        if teacher:
            results["taught"] = course.follow(teacher, teacher.new_student(alone.network))
        # The taught network is usually the better, so it has to lose clearly.
        taught = results.get("taught")
        chosen = "taught" if taught and course.is_no_worse(taught.kept, alone.kept) else "alone"

        network = results[chosen].network
        logits = logits_of(network, self._held_out)
        calibration = calibrate(logits, self._answers, multi_label)
        record = self._record(results, chosen, baseline)
        record["validation"]["profile"] = validation_profile(
            logits,
            self._held_out,
            self._corpus.segmenter.vocabulary,
            self._targets.classes,
            multi_label,
            calibration,
        )
        if small:  # it cannot spare its validation documents
            network = course.learn_all_labels(vectors, alone.kept.number)
            if teacher and chosen == "taught":
                members = self._fit_linear(np.flatnonzero(self._targets.labelled))
                teacher = teacher.renewed(members, network)
                network = course.follow_further(teacher, results[chosen].network)
        course.snapshots.remove()
        return self._checkpoint(network, calibration, record)

    def _teacher(self, members: list[linear.Linear], alone: Result) -> Teacher | None:
        """The blend, if it beats the network alone."""
        multi_label = self._targets.multi_label
        teacher = Teacher.fit(members, alone.network, self._held_out, self._answers, multi_label)
        score, loss = self._course.validate(teacher(self._held_out))
        self._report(1, f"with the linear models: validation {score:.2%}, loss {loss:.4f}")
        return teacher if loss < alone.kept.loss else None

    def _word_vectors(self) -> np.ndarray:
        recipe, corpus, snapshots = self._recipe, self._corpus, self._course.snapshots
        if recipe.embeddings:
            return embeddings.read_vectors(Path(recipe.embeddings), corpus.segmenter, recipe.seed)
        if saved := snapshots.load("vectors"):
            return saved[0]["vectors"].numpy()
        self._report(0, "learning word vectors")
        lengths = np.diff(corpus.documents.word_offsets())
        without_hard_label = int(lengths[~self._targets.labelled | self._targets.soft].sum())
        budget = recipe.word2vec_words + _WORD2VEC_PASSES_OVER_UNLABELLED * without_hard_label
        budget, topics = (
            min(budget, _MOST_WORD2VEC_WORDS),
            int(recipe.topic_share * recipe.embedding),
        )
        text = corpus.documents, corpus.words
        vectors = embeddings.word2vec(*text, recipe.embedding - topics, budget, recipe.seed)
        if topics:
            vectors = np.hstack([vectors, embeddings.latent_topics(*text, topics, recipe.seed)])
        snapshots.save("vectors", {"vectors": torch.from_numpy(vectors)})
        return vectors

    def _fit_linear(self, documents: np.ndarray) -> list[linear.Linear]:
        targets = self._targets
        room = min(_LINEAR_DOCUMENTS, _LINEAR_DOCUMENTS_TIMES_CLASSES // len(targets.classes))
        shuffled = np.random.default_rng(self._recipe.seed).permutation(documents)
        chosen = shuffled[np.argsort(targets.soft[shuffled], kind="stable")][:room]
        batch = self._corpus.documents.take(chosen)
        return linear.fit_members(batch, targets[chosen], self._corpus.words, targets.multi_label)

    def _record(self, results: dict[str, Result], chosen: str, baseline: float) -> dict[str, Any]:
        targets, recipe = self._targets, dataclasses.asdict(self._recipe)
        recipe["embeddings"] = recipe["embeddings"] and Path(recipe["embeddings"]).name
        examples = targets.examples().round().astype(int).tolist()
        return {
            "documents": {
                "training": len(self._course.training),
                "validation": len(self._course.validation),
                "unlabelled": int((~targets.labelled).sum()),
                "without_words": self._corpus.wordless,
                "by_label": dict(zip(targets.classes, examples, strict=True)),
            },
            "validation": {
                "metric": "micro_f1" if targets.multi_label else "accuracy",
                "score": results[chosen].kept.score,
                "baseline": round(baseline, 5),
            },
            "recipe": recipe,
            "rounds": {
                name: [one._asdict() for one in result.rounds] for name, result in results.items()
            },
            "chosen": chosen,
        }

    def _checkpoint(self, network: Han, calibration: Calibration, record: Any) -> Checkpoint:
        weights = {name: value.cpu() for name, value in network.state_dict().items()}
        weights["embedding.weight"] = weights["embedding.weight"].half()
        segmenter, targets = self._corpus.segmenter, self._targets
        return Checkpoint(
            network.shape,
            weights,
            segmenter.vocabulary,
            segmenter.punkt,
            targets.classes,
            targets.multi_label,
            calibration,
            record,
        )
