"""The library inside someone else's program: its forks, its threads and its start-up time."""

import os
import subprocess
import sys
import textwrap

import pytest

# Two threads, whatever the machine. An alarm ends a child that hangs.
PRELUDE = """
import multiprocessing, signal, sys, torch
from concurrent.futures import ThreadPoolExecutor
from han_model import Classifier
torch.set_num_threads(2)
SHORT, LONG = ["A fine film. " * 100] * 400, ["A fine film. " * 100] * 2000

def in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=lambda: (signal.alarm(30), work()))
    child.start()
    child.join()
    assert child.exitcode == 0, child.exitcode
"""


def run(script, prelude=PRELUDE):
    subprocess.run([sys.executable, "-c", prelude + textwrap.dedent(script)], check=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_predicts_whatever_its_parent_has_done():
    run("""
        model = Classifier.load("sentiment", "cpu")

        def predict():
            for one in (model, Classifier.load("sentiment", "cpu")):
                assert {p.label for p in one.predict(SHORT) + one.predict(LONG)} == {"pos"}

        for before in (list, lambda: model.predict(SHORT), lambda: model.predict(LONG)):
            before()
            in_a_fork(predict)
        in_a_fork(lambda: torch.ones(1000, 1000).exp())  # we started none of PyTorch's threads
        torch.ones(1000, 1000).exp() @ torch.ones(1000, 1000)
        in_a_fork(predict)
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_wait_for_its_parents_pools():
    run("""
        from han_model.kernels.gpu.feeder import Feeder
        from han_model.network import Han
        from tests.model.oracle import batch_of
        from tests.support import random_checkpoint

        batch, model = batch_of([[30] * 20] * 6, 20), Classifier(random_checkpoint(), "cpu")
        feeder = Feeder(model.infer, 10_000)
        feeder(batch)
        in_a_fork(lambda: feeder(batch))

        # The kernels share out their work, while PyTorch itself starts no threads.
        torch.set_num_threads(1)
        torch.get_num_threads = lambda: 2
        network = Han(model.checkpoint.shape)
        network(batch)
        in_a_fork(lambda: network(batch))
    """)


def test_predicting_leaves_every_threads_count_alone():
    run("""
        torch.set_num_threads(3)
        before, model = torch.__config__.parallel_info(), Classifier.load("sentiment", "cpu")
        for texts in (SHORT, LONG):
            model.predict(texts)
            assert torch.__config__.parallel_info() == before
            assert ThreadPoolExecutor(1).submit(torch.get_num_threads).result() == 3
    """)


def test_inference_runs_on_one_core_while_other_threads_keep_theirs():
    run("""
        from han_model.classifier import to_arrow
        from tests.support import random_checkpoint

        # The usual model's kernels make no use of PyTorch.
        model, seen = Classifier(random_checkpoint(cell="lstm"), "cpu"), []

        def look(*_):
            seen.append(torch.get_num_threads())
            seen.append(ThreadPoolExecutor(1).submit(torch.get_num_threads).result())

        model.network.head.register_forward_hook(look)
        batch = model.segment(to_arrow(SHORT[:100])).batch  # few enough to go through at once
        model.infer(batch)
        ThreadPoolExecutor(1).submit(model.infer, batch).result()
        assert seen == [1, 2, 1, 2], seen
    """)


def test_checking_a_model_imports_neither_torch_nor_numba():
    script = """
        import sys
        import han_model.display.page, han_model.evaluation.moments, han_model.summary.options
        import han_model.runtime.devices, han_model.runtime.threads, han_model.training.recipe
        from han_model.checkpoint import load_checkpoint, shipped_models

        for name in shipped_models():
            assert load_checkpoint(name).hash
        assert not {"torch", "numba"} & set(sys.modules)
    """
    run(script, prelude="")
