"""The feeder, in front of a CPU model that stands in for the card."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from han_model import Classifier
from han_model.kernels.gpu.feeder import Feeder, words_at_once
from tests.model.oracle import batch_of
from tests.support import random_checkpoint

# Twelve words each, but no two are cut alike.
BATCHES = [batch_of([[n], [], [1] * (11 - n) + [1]], 20, seed=n) for n in range(1, 8)]


class Card:
    def __init__(self, room=np.inf):
        self.infer = Classifier(random_checkpoint(), "cpu").infer
        self.room, self.sizes, self.held = room, [], lambda: None
        self.busy, self.free = threading.Event(), threading.Event()
        self.free.set()

    def __call__(self, batch):
        assert self.held() is None, "a failed try still holds memory"
        self.sizes.append(len(batch.ids))
        self.busy.set()
        self.free.wait()
        if len(batch.ids) > self.room:
            tensor = torch.empty(1)
            self.held = weakref.ref(tensor)
            raise torch.OutOfMemoryError
        return self.infer(batch)

    def check(self, output, batch):
        assert_close(tuple(output), tuple(self.infer(batch)), atol=1e-3, rtol=0)


def arrive_while_busy(feeder, card):
    """The futures of BATCHES, all but the first of which had to queue."""
    card.free.clear()
    card.busy.clear()
    with ThreadPoolExecutor(len(BATCHES)) as pool:
        futures = [pool.submit(feeder, BATCHES[0])]
        card.busy.wait()
        futures += [pool.submit(feeder, batch) for batch in BATCHES[1:]]
        while len(feeder._waiting) < len(BATCHES) - 1:
            time.sleep(0.001)
        card.free.set()
    return futures


@pytest.mark.parametrize(("words", "sizes"), [(1000, [12, 72]), (50, [12, 48, 24])])
def test_waiting_batches_go_together_and_each_gets_its_own_part(words, sizes):
    card = Card()
    for future, batch in zip(arrive_while_busy(Feeder(card, words), card), BATCHES, strict=True):
        card.check(future.result(), batch)
    assert card.sizes == sizes


def test_a_large_batch_is_split_between_documents():
    card, batch = Card(), batch_of([[4, 4], [3], [30], [5], [2]], 20)
    card.check(Feeder(card, 12)(batch), batch)
    assert card.sizes == [11, 30, 7]


def test_running_out_of_memory_splits_the_batch_and_later_ones_are_smaller():
    card = Card(room=40)
    feeder = Feeder(card, 1000)
    for sizes in ([12, 72, 36, 36], [12, 36, 36]):
        card.sizes.clear()
        for future, batch in zip(arrive_while_busy(feeder, card), BATCHES, strict=True):
            card.check(future.result(), batch)
        assert card.sizes == sizes


def test_a_document_that_cannot_fit_is_an_error_and_the_feeder_goes_on():
    card = Card(room=12)
    feeder = Feeder(card, 1000)
    with pytest.raises(torch.OutOfMemoryError):
        feeder(batch_of([[2], [13]], 20))
    card.held = lambda: None
    card.check(feeder(BATCHES[0]), BATCHES[0])


def test_a_failure_reaches_every_caller():
    card = Card()
    card.infer = lambda batch: 1 / 0
    for future in arrive_while_busy(Feeder(card, 1000), card):
        assert isinstance(future.exception(), ZeroDivisionError)


def test_a_batch_without_documents():
    card, batch = Card(), batch_of([], 20)
    card.check(Feeder(card, 10)(batch), batch)


def test_batches_shrink_with_the_memory_and_grow_only_so_far():
    narrow, wide = 32, 64
    assert words_at_once(narrow, 2**30) == words_at_once(wide, 2**31) < words_at_once(narrow, 2**31)
    assert words_at_once(narrow, 2**40) == words_at_once(narrow, 2**41)
