"""Starting word vectors: learnt from the corpus, or read from a file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from han_model.errors import UsageError
from han_model.text.batch import Batch
from han_model.text.segmenter import UNKNOWN_ID, Segmenter
from han_model.training.data.corpus import Corpus
from han_model.training.recipe import Recipe
from han_model.training.teachers.linear import count_matrix

DEVIATION = 0.3  # of a starting vector's features, wherever it comes from
_TOPIC_DOCUMENTS = 100_000  # a sample, which bounds the SVD's time
_LONGEST_LINE = 10_000  # gensim ignores the words past this
# word2vec reads more where there is unlabelled text, up to a limit that bounds its time.
_PASSES_OVER_UNLABELLED, _MOST_WORD2VEC_WORDS = 5, 200_000_000


def learn_vectors(corpus: Corpus, without_hard_label: np.ndarray, recipe: Recipe) -> np.ndarray:
    """[words, embedding]: word2vec's vectors beside latent topics."""
    unlabelled = int(np.diff(corpus.documents.word_offsets())[without_hard_label].sum())
    budget = min(recipe.word2vec_words + _PASSES_OVER_UNLABELLED * unlabelled, _MOST_WORD2VEC_WORDS)
    topics = int(recipe.topic_share * recipe.embedding)
    text = corpus.documents, corpus.words
    vectors = word2vec(*text, recipe.embedding - topics, budget, recipe.seed)
    return np.hstack([vectors, latent_topics(*text, topics, recipe.seed)]) if topics else vectors


def word2vec(documents: Batch, words: int, width: int, budget: int, seed: int) -> np.ndarray:
    """[words, width]. Training reads about `budget` words, in up to 30 passes."""
    from gensim.models import Word2Vec

    bounds, names = documents.word_offsets(), np.arange(words).astype(str).astype(object)
    passes = int(np.clip(round(budget / len(documents.ids)), 1, 30))
    chosen = max(1, min(documents.documents, documents.documents * budget // len(documents.ids)))
    random = np.random.default_rng(seed)

    class Lines:
        def __iter__(self) -> Iterator[list[str]]:
            for document in random.permutation(documents.documents)[:chosen]:
                ids = documents.ids[bounds[document] : bounds[document + 1]]
                for start in range(0, len(ids), _LONGEST_LINE):
                    yield names[ids[start : start + _LONGEST_LINE]].tolist()

    # One worker, since gensim's threads race and the same seed must give the same model.
    model = Word2Vec(vector_size=width, window=10, min_count=1, workers=1, seed=seed, alpha=0.05)
    counts = np.zeros(words, np.int64)
    np.add.at(counts, documents.ids, 1)
    model.build_vocab_from_freq(dict(zip(names, np.maximum(counts, 1).tolist(), strict=True)))
    model.train(Lines(), total_examples=chosen, epochs=passes)
    return standardise(model.wv[names.tolist()])


def latent_topics(documents: Batch, words: int, width: int, seed: int) -> np.ndarray:
    """[words, width], by latent semantic analysis: words of like documents get like vectors.

    word2vec sees only a few words around, where "good" and "bad" look much the same.
    """
    sample = np.random.default_rng(seed).permutation(documents.documents)[:_TOPIC_DOCUMENTS]
    some = documents.take(sample)
    matrix = TfidfTransformer().fit_transform(count_matrix(some, some.ids, words).sign())
    strengths, directions = main_axes(matrix, width + 1, seed)
    vectors = directions[1:].T * strengths[1:]  # the first only says how common a word is
    return standardise(np.pad(vectors, ((0, 0), (0, width - vectors.shape[1]))))


def main_axes(matrix: sparse.csr_matrix, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` singular values, and their directions among the columns."""
    return randomized_svd(matrix, count, n_iter=3, random_state=seed)[1:]


def read_vectors(path: Path, segmenter: Segmenter, seed: int) -> np.ndarray:
    """Vectors from a word2vec (text, or .bin) or GloVe file. Missing words start at random."""
    from gensim.models import KeyedVectors
    from gensim.utils import open as open_any

    try:
        with open_any(str(path), "rb") as file:
            headed = len(file.readline().split()) == 2
        given = KeyedVectors.load_word2vec_format(
            str(path), binary=".bin" in path.suffixes, no_header=not headed
        )
    except (OSError, ValueError, EOFError) as error:
        raise UsageError(f"{path} is not a word2vec or GloVe file: {error}") from error
    batch = segmenter(pa.array(given.index_to_key, pa.string())).batch
    bounds = batch.word_offsets()
    single = np.flatnonzero(np.diff(bounds) == 1)
    ids, first = np.unique(batch.ids[bounds[single]], return_index=True)
    rows = single[first][ids != UNKNOWN_ID]
    if len(rows) < 2:
        raise UsageError(f"{path} has none of the corpus's words: is it for this language?")
    size = (len(segmenter.vocabulary) + 1, given.vector_size)
    vectors = np.random.default_rng(seed).normal(0, DEVIATION / 3, size).astype(np.float32)
    vectors[ids[ids != UNKNOWN_ID]] = standardise(given.vectors[rows])
    return vectors


def standardise(vectors: np.ndarray) -> np.ndarray:
    """Centred, and all of one length."""
    centred = vectors - vectors.mean(0)
    return (DEVIATION * centred / (centred.std(1, keepdims=True) + 1e-9)).astype(np.float32)
