"""What each word of the vocabulary says when it is a document by itself."""

from collections.abc import Callable

import numpy as np

from han_model.summary.inference import Inference
from han_model.text.batch import Batch

# Words are read when first asked for, so that loading is quick. They are read in fixed blocks, so
# that not even the last digit of a result depends on what came before it.
_BLOCK = 256


class Lexicon:
    def __init__(self, words: int, width: int, infer: Callable[[Batch], Inference]) -> None:
        self._infer = infer
        self._evidence = np.zeros((words, width), np.float32)
        self._is_read = np.zeros(words, bool)

    def covering(self, ids: np.ndarray) -> np.ndarray:
        """The evidence of each word by id, right for at least these.

        Threads that read the same block at once write the same numbers, so there is no lock.
        """
        if not (is_read := self._is_read[ids]).all():
            for first in np.unique(ids[~is_read] // _BLOCK) * _BLOCK:
                if not self._is_read[first]:
                    self._read(np.arange(first, min(first + _BLOCK, len(self._is_read))))
        return self._evidence

    def _read(self, ids: np.ndarray) -> None:
        offsets = np.arange(len(ids) + 1)
        self._evidence[ids] = self._infer(Batch(ids.astype(np.int32), offsets, offsets)).evidence
        self._is_read[ids] = True
