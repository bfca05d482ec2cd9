import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from han_model.checkpoint import GATES, Shape
from han_model.frozen import FrozenHan
from han_model.network import Han
from han_model.training.recipe import POOLINGS
from tests.model.oracle import batch_of, oracle_logits

WORDS = 50
documents = st.lists(st.lists(st.integers(1, 12), min_size=1, max_size=6), min_size=1, max_size=11)


def network(hidden=16, dropout=0.0, **variant):
    torch.manual_seed(hidden)
    made = Han(Shape(WORDS, 3, 7, hidden, **variant), dropout)
    with torch.no_grad():  # trained weights are larger than fresh ones
        for parameter in made.parameters():
            parameter *= 2
    return made


@settings(max_examples=25)
@given(shapes=documents, hidden=st.integers(1, 70))
@example(shapes=[[1]], hidden=50)
@example(shapes=[[200], [1, 1]], hidden=128)
@example(shapes=[[2] * 3000, [3]], hidden=32)
def test_fused_paths_match_nn_gru(shapes, hidden):
    model, batch = network(hidden), batch_of(shapes, WORDS)
    expected = oracle_logits(model, batch).float()
    assert_close(model(batch).logits, expected, atol=2e-4, rtol=0)
    assert_close(FrozenHan(model)(batch).logits, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize("pooling", POOLINGS)
def test_reference_path_matches_torch_layers_for_every_variant(cell, pooling):
    model = network(5, cell=cell, pooling=pooling).double()
    batch = batch_of([[3, 1, 7], [1], [4, 4]], WORDS)
    assert_close(model(batch).logits, oracle_logits(model, batch))


@settings(max_examples=20)
@given(shapes=documents, hidden=st.integers(1, 40))
@example(shapes=[[30] * 20] * 6, hidden=24)  # enough words to be shared between threads
def test_fused_gradients_match_autograd(shapes, hidden):
    fused, batch = network(hidden), batch_of(shapes, WORDS)
    plain = copy.deepcopy(fused).double()
    for model in (fused, plain):
        model(batch).logits.sin().sum().backward()
    for ours, expected in zip(fused.parameters(), plain.parameters(), strict=True):
        gradient = expected.grad.to_dense().float()
        tolerance = 2e-3 * float(gradient.abs().max()) + 1e-6
        assert_close(ours.grad.to_dense(), gradient, atol=tolerance, rtol=0)


@settings(max_examples=20)
@given(shapes=documents, hidden=st.integers(1, 50), in_isolation=st.booleans())
@example(shapes=[[], [2], [], [3, 1], []], hidden=16, in_isolation=True)
@example(shapes=[[2] * 700, [1], [3] * 400, [1, 2] * 600, [4] * 3], hidden=20, in_isolation=True)
def test_both_levels_in_one_call_read_as_they_do_in_turn(shapes, hidden, in_isolation):
    model, batch = FrozenHan(network(hidden)), batch_of(shapes, WORDS)
    to_evidence = model.head.weight.T
    fused = model.reader(to_evidence)(batch, in_isolation)
    for ours, expected in zip(fused, model.read(to_evidence, batch, in_isolation), strict=True):
        assert_close(ours, expected, atol=1e-3, rtol=0)
    assert (fused.isolated is fused.terms) != in_isolation


@settings(max_examples=15)
@given(shapes=documents)
def test_a_document_does_not_depend_on_its_batch(shapes):
    model, batch = FrozenHan(network()), batch_of(shapes, WORDS)
    alone = [model(batch.take(np.array([n]))).logits for n in range(batch.documents)]
    assert_close(model(batch).logits.softmax(1), torch.cat(alone).softmax(1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_attention_adds_up_to_one_in_each_sequence(pooling):
    batch = batch_of([[9, 1, 2], [1], [5, 30]], WORDS)
    output = FrozenHan(network(pooling=pooling))(batch)
    for attention, offsets in [
        (output.word_attention, batch.sentence_offsets),
        (output.sentence_attention, batch.document_offsets),
    ]:
        assert np.add.reduceat(attention.numpy(), offsets[:-1]) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize("shapes", [[[]], [[2], [], [3]]])
def test_an_empty_document_gets_the_bias(shapes, cell):
    model = FrozenHan(network(cell=cell))
    assert_close(model(batch_of(shapes, WORDS)).logits[shapes.index([])], model.head.bias)


def test_dropout_is_off_at_inference():
    model, batch = network(dropout=0.5), batch_of([[4, 5]], WORDS)
    assert not torch.equal(model(batch).logits, model(batch).logits)
    assert_close(FrozenHan(model)(batch).logits, FrozenHan(network())(batch).logits)


def test_huge_weights_do_not_overflow_the_integer_products():
    model, batch = network(64), batch_of([[6, 6]], WORDS)
    with torch.no_grad():
        model.words.input.bias[:] = 0
        model.words.input.bias.view(2, 3, 64)[:, 1:] = torch.tensor(
            [[-20.0], [20.0]]
        )  # states of 1
        model.words.attention[:] = 40
    expected = oracle_logits(model, batch).float()
    assert_close(FrozenHan(model)(batch).logits, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("features", ["+neon", "+sse2,+avx512bw"], ids=["floats", "wide tiles"])
def test_kernels_are_right_on_other_processors_and_stay_in_bounds(features, tmp_path):
    """The tiles are sized as for these features, but the code is compiled for the plainest CPU."""
    script = f"""
import numba.extending
numba.njit(lambda: 0)()  # fixes the target before the features are changed
numba.config.CPU_FEATURES = {features!r}
import han_model.kernels.cpu.tiles
numba.config.CPU_FEATURES = ""
from tests.model.test_network import *
model, batch = network(19), batch_of([[3, 1, 9] * 4, [1], [2] * 9], WORDS)
expected = oracle_logits(model, batch).float()
terms = FrozenHan(model).reader(model.head.weight.detach().T)(batch, True).terms
logits = torch.from_numpy(np.add.reduceat(terms, batch.document_offsets[:-1])) + model.head.bias
assert_close(logits, expected, atol=1e-3, rtol=0)
"""
    flags = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | flags, check=True)
