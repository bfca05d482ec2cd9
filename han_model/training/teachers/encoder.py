"""A frozen encoder as teacher: a few labels, or the classes' names, go far in its space."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from han_model.evaluation.targets import Examples, Targets
from han_model.summary.labels import probabilities
from han_model.training import embeddings
from han_model.training.data.corpus import Corpus
from han_model.training.progress import Report
from han_model.training.teachers.head import fit_head, neighbour_graph, spread
from han_model.training.teachers.linear import count_matrix, main_directions
from han_model.training.teachers.sample import within_budget
from han_model.training.teachers.transformer import Transformer

LENT_WORDS = 10_000  # the encoder's commonest, which cover most everyday text
MOST_WORDS = 40_000  # in the vocabulary, since the encoder reads each
# A document is its vector, the mean of its words' vectors and its latent topics. The last two bring
# in single words that the first passes over, and count for less.
_TOPICS, _LESSER_VIEW = 200, 0.5
_NAME_WEIGHT = 0.5  # in logits for a deviation of nearness: a hint, which labels overrule
_NAME_SHARPNESS, _SEEDS = 3, 10  # a class without labels starts from the documents nearest its name
_BALANCING_ROUNDS = 20  # of Sinkhorn's iteration, which has settled by then
_FAR, _MIDDLING, _NEAR = 0.9, 0.7, 0.5  # how far labels are spread
_SHARPENING = 3  # a power. A head that is fitted to unsure labels stays less sure still
_CONTEXT_WIDTH, _OWN_MEANING = 64, 0.3  # a word's own vector counts as a third of one use
_CLASS_COLUMNS = 8, 32  # of the student's embedding, for what the head makes of each word


class TeacherOutput(NamedTuple):
    """What the teacher has concluded from one set of labels."""

    documents: np.ndarray  # those that it read and that had no label
    targets: np.ndarray  # [documents, classes]
    word_targets: np.ndarray  # [words, classes], for each word as a text by itself
    vectors: np.ndarray  # [words, width], for the student to start from


class EncoderTeacher:
    """`descriptions` say what classes mean. Any other class is taken to mean its name."""

    def __init__(
        self,
        encoder: Transformer,
        corpus: Corpus,
        examples: Examples,
        targets: Targets,
        descriptions: Mapping[str, str],
        width: int,
        report: Report,
    ) -> None:
        self._targets = targets
        groups = np.flatnonzero(targets.labelled), np.flatnonzero(~targets.labelled)
        samples = (
            within_budget(corpus, one, encoder.most_tokens, encoder.device) for one in groups
        )
        self.read = np.union1d(*samples)
        vectors = _centred(encoder.infer(corpus.texts(examples, self.read), "documents", report))
        words = _centred(encoder.infer(corpus.segmenter.vocabulary, "words", report))
        self.words = np.pad(words, ((1, 0), (0, 0)))  # the unknown word means nothing
        names = [descriptions.get(name) or name.replace("_", " ") for name in targets.classes]
        meanings = _centred(encoder.infer(names, "class names", report))

        report(0, "the teacher is comparing the documents")
        batch = corpus.documents.take(self.read)
        counts = count_matrix(batch, batch.ids, corpus.words)
        uses = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
        bags = _centred(uses @ self.words)
        topics = _centred(uses @ embeddings.main_axes(uses, _TOPICS, seed=0)[1].T)
        self._features = normalize(np.hstack([vectors, _LESSER_VIEW * bags, _LESSER_VIEW * topics]))
        self._graph = neighbour_graph(self._features, encoder.device)
        nearness = (vectors + bags) @ meanings.T
        self._nearness = (nearness - nearness.mean(0)) / (nearness.std() + 1e-9)

        # Beside its meaning, a word gets that of the documents that it is used in.
        contexts = uses.T @ vectors + _OWN_MEANING * self.words
        parts = _reduced(self.words, width), _reduced(contexts, _CONTEXT_WIDTH, along=vectors)
        self._vectors = np.hstack([embeddings.standardise(part) for part in parts])

    def teach(self, labelled: np.ndarray) -> TeacherOutput:
        """From the labels of these documents alone."""
        targets, rows = self._targets, np.flatnonzero(np.isin(self.read, labelled))
        given = targets[self.read[rows]]
        if targets.multi_label or targets.scale:  # neither is a choice that neighbours can vote on
            head = self._fit(rows, given)
            found = probabilities(self._logits(head), targets.multi_label)
        else:
            head, found = self._self_train(rows, given)
        meaning, bag = np.split(head[: 2 * self.words.shape[1]], 2)
        word_logits = self.words @ (meaning + _LESSER_VIEW * bag) / np.hypot(1, _LESSER_VIEW)
        columns = word_logits @ main_directions(word_logits, _CLASS_COLUMNS, embeddings.DEVIATION)
        if targets.multi_label or targets.scale:  # there, the bias is what "no sign" looks like
            word_logits += head[-1]
        unlabelled = ~targets.labelled[self.read]
        return TeacherOutput(
            self.read[unlabelled],
            found[unlabelled],
            probabilities(word_logits, targets.multi_label),
            np.hstack([self._vectors, columns], dtype=np.float32),
        )

    def _self_train(self, rows: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A head and the spread labels vote, and a second head learns from all their votes."""
        seeds = self._seeds_of(given.sum(0) < 1)
        seeds[rows] = given
        seeded = np.flatnonzero(seeds.any(1))
        logits = self._logits(self._fit(seeded, _shares(seeds[seeded])))
        mass = spread(self._graph, seeds, _FAR)
        # Each class gets the same mass, or one with more labels would flood its neighbours.
        votes = _shares(mass / (mass.sum(0) + 1e-9))
        votes += probabilities(logits + _NAME_WEIGHT * self._nearness, False)
        votes = _shares(votes**_SHARPENING)
        votes[rows] = given
        head = self._fit(np.arange(len(votes)), votes)
        second = probabilities(self._logits(head), False)
        second[rows] = given
        return head, _shares(spread(self._graph, votes + second, _NEAR))

    def _seeds_of(self, classes: np.ndarray) -> np.ndarray:
        """[documents, classes]. For each class marked, where documents near its name gather."""
        claims = probabilities(_NAME_SHARPNESS * self._nearness, False)
        for _ in range(_BALANCING_ROUNDS):  # or a broad name takes the documents of narrow ones
            claims = _shares(claims / claims.sum(0))
        near = spread(self._graph, claims, _MIDDLING)
        count = np.clip(len(near) // (2 * len(classes)), 1, _SEEDS)
        seeds = np.zeros_like(near)
        seeds[np.argsort(-near, axis=0)[:count], np.arange(len(classes))] = classes
        return seeds

    def _fit(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return fit_head(self._features[rows], targets, *self._targets.kind)

    def _logits(self, head: np.ndarray) -> np.ndarray:
        return np.asarray(self._features @ head[:-1] + head[-1])


def _centred(vectors: np.ndarray) -> np.ndarray:
    return normalize(vectors - vectors.mean(0)).astype(np.float32)


def _shares(mass: np.ndarray) -> np.ndarray:
    return normalize(mass + 1e-12, "l1").astype(np.float32)


def _reduced(vectors: np.ndarray, width: int, along: np.ndarray | None = None) -> np.ndarray:
    """On the principal components of `along`, or their own."""
    along = vectors if along is None else along
    return np.asarray(vectors @ np.linalg.eigh(along.T @ along)[1][:, ::-1][:, :width])
