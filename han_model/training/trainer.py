"""Training from end to end: labelled text in, a calibrated model out."""

import hashlib
import math
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from han_model.checkpoint import Calibration, Checkpoint, Shape
from han_model.evaluation.calibration import Validation, calibrate
from han_model.evaluation.profile import validation_profile
from han_model.evaluation.targets import Examples, make_targets
from han_model.network import Han
from han_model.runtime.devices import choose_device
from han_model.training import embeddings
from han_model.training.data import batches
from han_model.training.data.corpus import Corpus, read_corpus, split
from han_model.training.loop import Loop, Report, Result
from han_model.training.recipe import Recipe
from han_model.training.snapshots import Snapshots
from han_model.training.state import logits_of
from han_model.training.teachers import linear
from han_model.training.teachers.blend import Blend

# With fewer training documents than this, batches are smaller, distillation is worth trying, and
# the validation documents are too many to spare, so the last steps train on them too.
_SMALL_CORPUS = 20_000
# Distillation's epochs as shares of `max_rounds`: while documents are held out, and after that.
_DISTILLATION_SHARE, _FINAL_DISTILLATION_SHARE = 1 / 6, 1 / 3
# Past these the linear models are slow to fit.
_LINEAR_DOCUMENTS, _LINEAR_DOCUMENTS_TIMES_CLASSES = 50_000, 2_000_000
# word2vec reads more where there is unlabelled text, up to a limit that bounds its time.
_WORD2VEC_PASSES_OVER_UNLABELLED, _MOST_WORD2VEC_WORDS = 5, 200_000_000


def train(
    examples: Examples,
    recipe: Recipe = Recipe(),  # noqa: B008 - it is frozen
    device: str = "auto",
    folder: Path | None = None,
    report: Report = lambda done, caption: None,
) -> Checkpoint:
    """With a `folder`, progress is kept there, and the same call resumes from it.

    Call `remove_snapshots` once the model has been saved.
    """
    started, device = time.monotonic(), choose_device(device)
    report(0, "reading the corpus")
    corpus = read_corpus(examples, recipe.max_words, recipe.punkt_language)
    with torch.random.fork_rng(devices=[0] if device == "cuda" else []):
        checkpoint = Training(corpus, recipe, device, folder, report).run()
    checkpoint.training["seconds"] = round(time.monotonic() - started)
    return checkpoint


class Training:
    def __init__(
        self, corpus: Corpus, recipe: Recipe, device: str, folder: Path | None, report: Report
    ) -> None:
        self._corpus, self._recipe, self._device, self._report = corpus, recipe, device, report
        self._targets = targets = make_targets(corpus.labels)
        self._training, validation = split(targets, corpus.fingerprints, recipe.seed)
        self._small = len(self._training) < _SMALL_CORPUS
        identity = hashlib.sha256(repr((recipe, corpus.labels)).encode())
        for array in corpus.documents:
            identity.update(array.data)
        snapshots = Snapshots(folder, identity.hexdigest())
        held_out = corpus.documents.take(validation), targets[validation]
        self._loop = Loop(Validation(*held_out, targets.multi_label), recipe, report, snapshots)
        kind = "labels, several a document" if targets.multi_label else "classes"
        report(
            1,
            f"{len(self._training):,} documents to train on, {len(validation):,} to validate on, "
            f"{(~targets.labelled).sum():,} unlabelled; {len(targets.classes)} {kind}",
        )

    def run(self) -> Checkpoint:
        loop, recipe, targets = self._loop, self._recipe, self._targets
        validation, vectors = loop.validation, self._word_vectors()
        self._report(0, "fitting the linear models")
        members = self._fit_linear(self._training)
        baseline = validation.score(members[0](validation.documents))[0]

        setup = self._supervision(vectors, self._training, recipe.seed)
        supervised = best = loop.fit("supervised", *setup, recipe.max_rounds)
        results = {"supervised": supervised}
        teacher = self._teacher(members, supervised) if self._small and recipe.teacher else None
        if teacher:
            usable = np.union1d(self._training, np.flatnonzero(~targets.labelled))
            student = teacher.new_student(supervised.network)
            task = self._distillation(teacher, student, usable, recipe.seed)
            epochs = math.ceil(_DISTILLATION_SHARE * recipe.max_rounds)
            results["distillation"] = distilled = loop.fit("distillation", *task, epochs)
            # The student is usually the better, so it has to lose clearly.
            best = distilled if loop.is_no_worse(distilled.kept, supervised.kept) else supervised

        network, logits = best.network, logits_of(best.network, validation.documents)
        calibration = calibrate(logits, validation.targets, targets.multi_label)

        if self._small:  # start again from other weights, with no document held out
            labelled = np.flatnonzero(targets.labelled)
            setup = self._supervision(vectors, labelled, recipe.seed + 1)
            epochs = supervised.kept.number
            network = loop.fit_without_validation("final supervised", *setup, epochs)
            if teacher and best is not supervised:
                teacher = teacher.renewed(self._fit_linear(labelled), network)
                everything = np.arange(self._corpus.documents.documents)
                task = self._distillation(teacher, best.network, everything, recipe.seed + 1)
                epochs = math.ceil(_FINAL_DISTILLATION_SHARE * recipe.max_rounds)
                network = loop.fit_without_validation("final distillation", *task, epochs)
        model = self._checkpoint(network, calibration, self._record(results, best, baseline))
        profile = validation_profile(model, validation.documents, logits)
        model.training["validation"]["profile"] = profile
        return model

    def _supervision(
        self, vectors: np.ndarray, documents: np.ndarray, seed: int
    ) -> tuple[Han, batches.LabelledBatches]:
        """A new network, and the labelled batches to train it on."""
        recipe, targets = replace(self._recipe, seed=seed), self._targets
        (words, width), classes = vectors.shape, len(targets.classes)
        shape = Shape(words, classes, width, recipe.hidden, recipe.cell, recipe.pooling)
        torch.manual_seed(seed)
        network = Han(shape, recipe.dropout)
        # Starting from the classes' shares spares the first steps on unbalanced data.
        shares = torch.from_numpy((targets.examples() + 0.5) / (targets.labelled.sum() + 1))
        with torch.no_grad():
            network.embedding.weight.copy_(torch.from_numpy(vectors))
            network.head.bias.copy_(shares.logit() if targets.multi_label else shares.log())
        size = batches.SMALL_BATCH_DOCUMENTS if self._small else batches.BATCH_DOCUMENTS
        data = batches.LabelledBatches(self._corpus.documents, targets, documents, recipe, size)
        return network.to(self._device), data

    def _distillation(
        self, teacher: Blend, student: Han, documents: np.ndarray, seed: int
    ) -> tuple[Han, batches.DistillationBatches]:
        """The student, made ready, and the teacher's batches to train it on."""
        teacher.write_word_weights(student)
        recipe = replace(self._recipe, seed=seed, head_rate=self._recipe.learning_rate)
        recipe = replace(recipe, embedding_rate=recipe.student_embedding_rate)
        corpus, multi_label = self._corpus.documents, self._targets.multi_label
        return student, batches.DistillationBatches(corpus, teacher, multi_label, documents, recipe)

    def _teacher(self, members: list[linear.Linear], supervised: Result) -> Blend | None:
        """The blend, if it beats the network in it."""
        validation = self._loop.validation
        teacher = Blend.fit(members, supervised.network, validation)
        score, loss = validation.score(teacher(validation.documents))
        self._report(1, f"teacher: validation {score:.2%}, loss {loss:.4f}")
        return teacher if loss < supervised.kept.loss else None

    def _word_vectors(self) -> np.ndarray:
        recipe, corpus, snapshots = self._recipe, self._corpus, self._loop.snapshots
        if recipe.embeddings:
            return embeddings.read_vectors(Path(recipe.embeddings), corpus.segmenter, recipe.seed)
        if saved := snapshots.load("vectors")[0]:
            return saved["vectors"].numpy()
        self._report(0, "learning word vectors")
        lengths = np.diff(corpus.documents.word_offsets())
        without_hard_label = int(lengths[~self._targets.labelled | self._targets.soft].sum())
        budget = recipe.word2vec_words + _WORD2VEC_PASSES_OVER_UNLABELLED * without_hard_label
        budget = min(budget, _MOST_WORD2VEC_WORDS)
        topics = int(recipe.topic_share * recipe.embedding)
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

    def _record(self, results: dict[str, Result], best: Result, baseline: float) -> dict[str, Any]:
        targets, recipe = self._targets, asdict(self._recipe)
        recipe["embeddings"] = recipe["embeddings"] and Path(recipe["embeddings"]).name
        examples = targets.examples().round().astype(int).tolist()
        return {
            "documents": {
                "training": len(self._training),
                "validation": len(self._loop.validation.targets),
                "unlabelled": int((~targets.labelled).sum()),
                "without_words": self._corpus.wordless,
                "by_label": dict(zip(targets.classes, examples, strict=True)),
            },
            "validation": {
                "metric": "micro_f1" if targets.multi_label else "accuracy",
                "score": best.kept.score,
                "baseline": round(baseline, 5),
            },
            "recipe": recipe,
            "epochs": {name: [one._asdict() for one in results[name].epochs] for name in results},
            "chosen": next(name for name in results if results[name] is best),
        }

    def _checkpoint(self, network: Han, calibration: Calibration, record: Any) -> Checkpoint:
        weights = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
        weights["embedding.weight"] = weights["embedding.weight"].astype(np.float16)
        segmenter, targets = self._corpus.segmenter, self._targets
        text = segmenter.vocabulary, segmenter.punkt
        labels = targets.classes, targets.multi_label
        return Checkpoint(network.shape, weights, *text, *labels, calibration, record)
