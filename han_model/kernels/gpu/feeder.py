"""Feeding one card from many threads, in batches that suit its memory."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import torch

from han_model.runtime.threads import ThreadPool
from han_model.text.batch import Batch, concatenate

# Past this the cost of a launch is already negligible, and the first caller only waits longer.
_MOST_WORDS = 4_000_000
# An estimate for the reference path, which holds a few float32 copies of each word's six gates.
_BYTES_PER_WORD_AND_UNIT = 128


class _Divisible(Protocol):
    def split(self, batches: list[Batch]) -> list[Self]: ...
    def followed_by(self, other: Self) -> Self: ...


_Output = TypeVar("_Output", bound=_Divisible)


def words_at_once(hidden: int, free_bytes: int) -> int:
    """What fits in half of the free memory: other processes may share the card."""
    fitting = free_bytes // 2 // (_BYTES_PER_WORD_AND_UNIT * hidden)
    return min(fitting, _MOST_WORDS)


class Feeder(Generic[_Output]):
    """Calls `infer` from one thread, on up to `words` words at a time.

    Batches that arrive while the card is busy go to it together, so the host pays for one set of
    launches and copies. None is held back to wait for others.
    """

    def __init__(self, infer: Callable[[Batch], _Output], words: int) -> None:
        self._infer, self._most_words, self._joined_words = infer, words, words
        self._waiting: deque[tuple[Batch, Future[_Output]]] = deque()
        self._thread = ThreadPool("han-feeder", 1)

    def __call__(self, batch: Batch) -> _Output:
        future: Future[_Output] = Future()
        self._waiting.append((batch, future))
        self._thread.submit(self._serve)
        return future.result()

    def _serve(self) -> None:
        batches: list[Batch] = []
        futures, words = [], 0
        while self._waiting:
            words += len(self._waiting[0][0].ids)
            if batches and words > self._joined_words:
                break
            batch, future = self._waiting.popleft()
            batches.append(batch)
            futures.append(future)
        if not batches:  # an earlier call has served this one's batch too
            return
        try:
            outputs = self._infer_in_parts(concatenate(batches)).split(batches)
        except BaseException as error:  # the callers would otherwise wait for ever
            for future in futures:
                future.set_exception(error)
        else:
            for future, output in zip(futures, outputs, strict=True):
                future.set_result(output)

    def _infer_in_parts(self, batch: Batch) -> _Output:
        if batch.documents <= 1:
            return self._infer(batch)
        if len(batch.ids) <= self._most_words:
            try:
                return self._infer(batch)
            except torch.OutOfMemoryError:
                # The retry is outside this block, whose traceback holds the failed try's tensors.
                self._joined_words = min(self._joined_words, len(batch.ids) // 2)
        halves = np.array_split(np.arange(batch.documents), 2)
        first, second = (self._infer_in_parts(batch.take(half)) for half in halves)
        return first.followed_by(second)
