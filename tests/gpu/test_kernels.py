import copy

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.testing import assert_close

from han_model import Classifier
from han_model.frozen import FrozenHan
from han_model.kernels.gpu import encoder as gpu
from han_model.kernels.gpu.choice import LARGEST_HIDDEN, kernel_error
from han_model.kernels.reference import ReferenceEncoder
from han_model.network import Han
from han_model.summary.labels import probabilities
from han_model.training.data.batches import TrainingBatch
from han_model.training.recipe import POOLINGS, Recipe
from han_model.training.state import TrainState, logits_of
from tests.gpu.weights import random_weights
from tests.model.oracle import batch_of, oracle_logits
from tests.model.test_network import WORDS, network
from tests.support import example_texts

pytestmark = pytest.mark.usefixtures("short_trial")
SHAPES = [[3, 1, 5], [1], [4, 4]]


@pytest.mark.parametrize("frozen", [True, False], ids=["inference", "gradients"])
@pytest.mark.parametrize(
    ("hidden", "lengths"),
    [
        (1, (1, 2)),
        (17, (0, 2, 1) * 6),
        (32, (2,) * 16),
        (48, (33, 16, 0)),
        (50, (4, 1, 3)),
        (LARGEST_HIDDEN, (3, 1)),
    ],
)
def test_awkward_sizes_match_the_reference(device, hidden, lengths, frozen):
    assert kernel_error(network(hidden).to(device).words.weights(), frozen, lengths) < 3e-3


@pytest.mark.parametrize("frozen", [True, False], ids=["inference", "gradients"])
@pytest.mark.parametrize(("hidden", "units"), [(8, 8), (8, 32), (12, 1), (16, 16), (24, 40)])
def test_attention_of_any_width_matches_the_reference(device, hidden, units, frozen):
    assert kernel_error(random_weights(hidden, units, device), frozen, (5, 0, 3)) < 3e-3


def test_a_trained_model_matches_nn_gru_and_the_cpu(sentiment, device):
    model = Classifier(sentiment.checkpoint, device)
    assert model.path == f"{device}, Triton kernels"
    batch = model.segment(pa.array(example_texts())).batch
    output, checkpoint = model.infer(batch), model.checkpoint
    logits = (
        oracle_logits(Han.from_checkpoint(checkpoint), batch) / checkpoint.calibration.temperature
    )
    assert_close(
        probabilities(output.logits, False), logits.softmax(1).float().numpy(), atol=5e-3, rtol=0
    )
    for ours, expected in zip(output, sentiment.infer(batch), strict=True):
        assert_close(ours, expected, atol=5e-3, rtol=5e-3)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_every_pooling_uses_a_kernel(device, pooling):
    model, batch = network(pooling=pooling), batch_of(SHAPES, WORDS)
    expected = oracle_logits(model, batch).float()
    frozen = FrozenHan(model.to(device))
    assert_close(frozen(batch).logits.cpu(), expected, atol=2e-3, rtol=0)
    assert frozen.path.startswith("Triton")


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("shapes", [[[]], [[2], [], [3]]])
def test_an_empty_document_gets_the_bias(device, shapes, frozen):
    model = network().to(device)
    logits = (FrozenHan(model) if frozen else model)(batch_of(shapes, WORDS)).logits
    assert_close(logits[shapes.index([])], model.head.bias)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_gradients_beyond_the_range_of_float16_match_autograd(device, scale):
    fused, batch = network(20).to(device), batch_of(SHAPES, WORDS)
    plain = network(20).double()
    for model in (fused, plain):
        (scale * model(batch).logits.sin().sum()).backward()
    assert isinstance(fused.words.encoder(), gpu.GpuEncoder)
    for ours, expected in zip(fused.parameters(), plain.parameters(), strict=True):
        gradient = expected.grad.to_dense().float()
        tolerance = 5e-3 * float(gradient.abs().max())
        assert_close(ours.grad.to_dense().cpu(), gradient, atol=tolerance, rtol=0)


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")
def test_huge_inputs_and_scores_do_not_overflow(device):
    model, batch = network(), batch_of([[3, 18]], WORDS)
    with torch.no_grad():
        model.words.input.bias[::5], model.words.input.bias[1::5] = 1e5, -1e5
        model.words.attention_bias[:2], model.words.context[:2] = 30, 300
    expected = oracle_logits(model, batch).float()
    frozen = FrozenHan(model.to(device))
    assert_close(frozen(batch).logits.cpu(), expected, atol=5e-3, rtol=0)
    assert frozen.path == "Triton kernels"


def test_a_row_past_two_to_the_31_is_reached(device):
    weights = network().to(device).requires_grad_(False).words.weights()
    row, offsets = torch.randn(1, 2, 3, 16).half().to(device), torch.tensor([0, 1], device=device)
    torch.use_deterministic_algorithms(False)  # left unfilled, the host's pages take no memory
    table = row.new_empty(2**31 // row.numel() + 2, *row.shape[1:])
    table[-1] = row
    last = torch.tensor([len(table) - 1], dtype=torch.int32, device=device)
    found = gpu.FrozenGpuEncoder(weights)(table, last, offsets, False)
    expected = ReferenceEncoder(weights)(row.float(), None, offsets, False)
    assert_close(found.pooled, expected.pooled, atol=1e-3, rtol=0)


def test_inference_never_waits_for_a_value_from_the_card(monkeypatch):
    """Tensors on the meta device have shapes but no values, so asking for one raises."""
    monkeypatch.setattr(gpu, "_launch", lambda *arguments, **settings: None)
    monkeypatch.setattr("han_model.kernels.encoder_for", lambda w, frozen: gpu.FrozenGpuEncoder(w))
    output = FrozenHan(network().to("meta"))(batch_of(SHAPES, WORDS))
    assert all(tensor.is_meta for tensor in output)


def test_training_learns_and_its_state_moves_between_devices(device):
    batch, recipe = batch_of([[2, 1], [2], [1]], WORDS), Recipe()
    labelled = TrainingBatch(batch, np.eye(3, dtype=np.float32))
    start, state = network(), TrainState(network().to(device), recipe, multi_label=False)
    state.step(labelled)
    resumed = TrainState(network().to(device), recipe, multi_label=False)
    resumed.restore({name: value.cpu() for name, value in state.tensors().items()})
    resumed.step(labelled)

    on_the_host = copy.deepcopy(resumed.network).cpu()
    before, after = (oracle_logits(model, batch) for model in (start, on_the_host))
    assert after.log_softmax(1).trace() > before.log_softmax(1).trace()
    assert_close(logits_of(resumed.network, batch), after.float().numpy(), atol=2e-3, rtol=0)
