"""Feeding one card from many threads, in batches that suit its memory."""

import itertools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from han_model.network import Shape
from han_model.summary.summariser import Reading
from han_model.text.batch import Batch, concatenate

# Past this the cost of a launch is already negligible, and the first caller only waits longer.
_MOST_WORDS = 4_000_000
# An estimate for the reference path, which holds a few float32 copies of each word's six gates.
_BYTES_PER_WORD_AND_UNIT = 128


def words_at_once(shape: Shape, free_bytes: int) -> int:
    """What fits in half of the free memory: other processes may share the card."""
    fitting = free_bytes // 2 // (_BYTES_PER_WORD_AND_UNIT * shape.hidden)
    return min(fitting, _MOST_WORDS)


class Feeder:
    """Calls `read` from one thread, on up to `words` words at a time.

    Batches that arrive while the card is busy go to it together, so the host pays for one set of
    launches and copies. None is held back to wait for others.
    """

    def __init__(self, read: Callable[[Batch], Reading], words: int) -> None:
        self._read, self._most_words, self._joined_words = read, words, words
        self._waiting: deque[tuple[Batch, Future[Reading]]] = deque()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="han-feeder")

    def __call__(self, batch: Batch) -> Reading:
        answer: Future[Reading] = Future()
        self._waiting.append((batch, answer))
        self._thread.submit(self._serve)
        return answer.result()

    def _serve(self) -> None:
        batches: list[Batch] = []
        answers, words = [], 0
        while self._waiting:
            words += len(self._waiting[0][0].ids)
            if batches and words > self._joined_words:
                break
            batch, answer = self._waiting.popleft()
            batches.append(batch)
            answers.append(answer)
        if not batches:  # an earlier turn took this one's batch along
            return
        try:
            readings = _share_out(self._read_in_parts(concatenate(batches)), batches)
        except BaseException as error:  # the callers would otherwise wait for ever
            for answer in answers:
                answer.set_exception(error)
        else:
            for answer, reading in zip(answers, readings, strict=True):
                answer.set_result(reading)

    def _read_in_parts(self, batch: Batch) -> Reading:
        if batch.documents <= 1:
            return self._read(batch)
        if len(batch.ids) <= self._most_words:
            try:
                return self._read(batch)
            except torch.OutOfMemoryError:
                # The retry is outside this block, whose traceback holds the failed try's tensors.
                self._joined_words = min(self._joined_words, len(batch.ids) // 2)
        halves = np.array_split(np.arange(batch.documents), 2)
        parts = [self._read_in_parts(batch.take(half)) for half in halves]
        return Reading(*map(np.concatenate, zip(*parts, strict=True)))


def _share_out(reading: Reading, batches: list[Batch]) -> list[Reading]:
    """Each batch's part of the reading of them all."""
    sizes = [(one.documents, len(one.ids), len(one.sentence_offsets) - 1) for one in batches]
    bounds = np.cumsum([(0, 0, 0), *sizes], axis=0).tolist()
    spans = (map(slice, starts, ends) for starts, ends in itertools.pairwise(bounds))
    logits, word_attention, *by_sentence = reading
    return [
        Reading(logits[documents], word_attention[words], *(one[sentences] for one in by_sentence))
        for documents, words, sentences in spans
    ]
