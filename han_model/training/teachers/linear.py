"""Linear models on TF-IDF words and phrases: the baseline, and part of the teacher."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from han_model.evaluation.calibration import soften
from han_model.evaluation.metrics import log_loss, truth_of
from han_model.summary.labels import probabilities
from han_model.summary.scale import Scale
from han_model.text.batch import Batch
from han_model.text.keys import find_all, key_table

# Of words, pairs and triples. Triples matter where a word is a character, as in Chinese.
_WEIGHTS = 0.65, 0.6, 0.45
_MAX_PHRASES, _MAX_PHRASE_WEIGHTS = 300_000, 5_000_000  # of each length, to bound memory
_MIXER = 0x5851F42D4C957F2D  # a large odd number, for hashing a phrase's ids
_NAIVE_BAYES_PRIOR = 0.1  # additive smoothing
_RIDGE_PENALTY = 0.5  # as strong as the SVM's
_PULL_TO_EQUAL_SHARES = 0.003  # regularises the blend, which is fitted on few documents


class Features:
    def __init__(self, documents: Batch, words: int, classes: int) -> None:
        self._tables, self._widths = [], [words]
        for keys in _phrase_keys(documents):
            phrases, counts = np.unique(keys, return_counts=True)
            room = min(_MAX_PHRASES, _MAX_PHRASE_WEIGHTS // classes, int((counts > 1).sum()))
            phrases = phrases[np.argsort(-counts, kind="stable")[:room]]
            self._tables.append(key_table(phrases))
            self._widths.append(room + 1)
        self.idf = []
        for matrix in self._counts(documents):
            holding = np.bincount(matrix.indices, minlength=matrix.shape[1])
            idf = 1 + np.log((1 + documents.documents) / (1 + holding))
            idf[0] = 0  # the unknown word, or phrase
            self.idf.append(idf.astype(np.float32))

    def __call__(self, documents: Batch) -> sparse.csr_matrix:
        blocks = []
        for matrix, idf, weight in zip(self._counts(documents), self.idf, _WEIGHTS, strict=True):
            matrix.data = (1 + np.log(matrix.data)) * idf[matrix.indices]
            blocks.append(weight * normalize(matrix, copy=False))
        return sparse.hstack(blocks, "csr")

    def _counts(self, documents: Batch) -> list[sparse.csr_matrix]:
        columns = documents.ids, *map(find_all, self._tables, _phrase_keys(documents))
        return list(map(count_matrix, repeat(documents), columns, self._widths))


def count_matrix(documents: Batch, columns: np.ndarray, width: int) -> sparse.csr_matrix:
    """[documents, width], given a column for each word."""
    parts = np.ones(len(columns), np.float32), columns.copy(), documents.word_offsets()
    matrix = sparse.csr_matrix(parts, (documents.documents, width))
    matrix.sum_duplicates()
    return matrix


def _phrase_keys(documents: Batch) -> Iterator[np.ndarray]:
    """A key for each word with the one before it in its sentence; then with the two before it."""
    keys = documents.ids.astype(np.int64)
    for _ in _WEIGHTS[1:]:
        before = np.roll(keys, 1) + 1
        before[documents.sentence_offsets[:-1]] = 0
        keys = (before * _MIXER + documents.ids) * _MIXER
        keys ^= keys >> 32 & 0xFFFFFFFF
        yield keys


@dataclass(frozen=True)
class Linear:
    features: Features
    weights: np.ndarray  # [features + 1, classes]; the last row is the bias

    def __call__(self, documents: Batch) -> np.ndarray:
        return np.asarray(self.features(documents) @ self.weights[:-1] + self.weights[-1])

    def word_weights(self) -> np.ndarray:
        """[words, classes]"""
        idf = self.features.idf[0]
        return np.asarray(self.weights[: len(idf)] * idf[:, None])


def fit_members(
    documents: Batch, targets: np.ndarray, words: int, multi_label: bool, scale: Scale | None = None
) -> list[Linear]:
    """An SVM (the baseline), one on naive Bayes features (Wang and Manning, 2012), and complement
    naive Bayes (Rennie et al., 2003). They err differently, so a blend beats each.

    On a scale, ridge regression takes the SVM's place."""
    features = Features(documents, words, targets.shape[1])
    matrix, truth = features(documents), truth_of(targets, multi_label)
    weights = np.zeros((3, matrix.shape[1] + 1, targets.shape[1]), np.float32)
    present = matrix.sign()
    holding = np.asarray(present.sum(0))[0]

    def pair(fit: Callable[..., np.ndarray], wanted: np.ndarray) -> np.ndarray:
        inside = present.T @ wanted.astype(np.float32) + 1
        outside = holding - inside + 2
        ratios = np.abs(np.log(inside / inside.sum() * outside.sum() / outside))
        return np.stack([fit(matrix, scales, wanted) for scales in (np.ones_like(ratios), ratios)])

    if scale:
        weights[:2] = [
            level_weights(line, scale) for line in pair(_ridge, targets @ scale.positions)
        ]
    elif targets.shape[1] == 2 and not multi_label:
        weights[:2] = pair(_svm, truth[:, 1])[..., None] * [-1, 1]
    else:
        for column, wanted in enumerate(truth.T):
            weights[:2, :, column] = pair(_svm, wanted)
    mass = matrix.T @ targets
    elsewhere = np.asarray(matrix.sum(0)).T - mass + _NAIVE_BAYES_PRIOR
    surprise = -np.log(elsewhere / elsewhere.sum(0))
    weights[2, :-1] = surprise - surprise.mean(1, keepdims=True)
    return [Linear(features, member) for member in weights]


def level_weights(line: np.ndarray, scale: Scale) -> np.ndarray:
    """From a regression's weights and bias to those of logits that peak at its prediction."""
    weights = np.outer(line, scale.positions)
    weights[-1] -= scale.positions**2 / 2
    return weights - weights.mean(1, keepdims=True)


def _ridge(matrix: sparse.csr_matrix, scales: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    ridge = Ridge(_RIDGE_PENALTY).fit(matrix @ sparse.diags(scales), wanted)
    return np.append(ridge.coef_ * scales, ridge.intercept_)


def _svm(matrix: sparse.csr_matrix, scales: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if wanted.all() or not wanted.any():
        return np.append(np.zeros(len(scales)), 1.0 if wanted.any() else -1.2)
    scaled = matrix.astype(np.float64)
    scaled.data *= scales[matrix.indices]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm = LinearSVC(tol=0.1, dual=True, random_state=0).fit(scaled, wanted)
    return np.append(svm.coef_[0] * scales, svm.intercept_)


def fit_shares(logits: np.ndarray, targets: np.ndarray, multi_label: bool) -> np.ndarray:
    """Each member's factor, then a bias, for the best calibrated blend of [members, ...] logits."""
    spread = logits.std((1, 2)) + 1e-9
    scaled, softened = logits / spread[:, None, None], soften(targets, multi_label)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        factors, apart = np.exp(point[:-1]), point[:-1] - point[:-1].mean()
        blended = np.tensordot(factors, scaled, 1) + point[-1]
        error = (probabilities(blended, multi_label) - softened) / len(targets)
        slopes = factors * (scaled * error).sum((1, 2)) + 2 * _PULL_TO_EQUAL_SHARES * apart
        value = log_loss(blended, softened, multi_label) + _PULL_TO_EQUAL_SHARES * apart @ apart
        return value, np.append(slopes, error.sum())

    bounds = [(-5, 3)] * len(logits) + [(-10, 10)]
    point = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return np.append(np.exp(point[:-1]) / spread, point[-1]).astype(np.float32)


def combine(members: list[Linear], shares: np.ndarray) -> Linear:
    weights = np.tensordot(shares[:-1], np.stack([member.weights for member in members]), 1)
    weights[-1] += shares[-1]
    return Linear(members[0].features, weights)


def main_directions(
    word_weights: np.ndarray, columns: tuple[int, int], deviation: float
) -> np.ndarray:
    """[classes, a column a class within limits]: the principal components, repeated if too few."""
    classes = word_weights.shape[1]
    strongest_first = np.linalg.eigh(word_weights.T @ word_weights)[1][:, ::-1]
    directions = strongest_first[:, np.arange(np.clip(classes, *columns)) % classes]
    return np.asarray(directions * deviation / ((word_weights @ directions).std() + 1e-9))
