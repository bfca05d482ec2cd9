import sys

import pytest
import torch
from torch.testing import assert_close

from han_model import UsageError
from han_model.frozen import FrozenHan
from han_model.kernels.gpu import encoder as gpu
from han_model.kernels.gpu.choice import LARGEST_HIDDEN, gpu_encoder
from han_model.network import Han
from han_model.runtime import devices
from han_model.runtime.devices import choose_device
from tests.model.oracle import batch_of, oracle_logits
from tests.model.test_network import WORDS, network


def assert_falls_back(model, device, reason):
    batch = batch_of([[3, 1], [2]], WORDS)
    expected = oracle_logits(model, batch).float()
    frozen = FrozenHan(model.to(device))
    assert_close(frozen(batch).logits.cpu(), expected, atol=1e-4, rtol=0)
    assert frozen.path.startswith("PyTorch reference") and reason in frozen.path


def after_each_launch(monkeypatch, kernel, fault):
    launch = gpu._launch

    def faulty(launched, grid, *arguments, **settings):
        launch(launched, grid, *arguments, **settings)
        if launched is kernel:
            fault(*arguments)

    monkeypatch.setattr(gpu, "_launch", faulty)


@pytest.mark.parametrize("level", ["words", "sentences"])
def test_a_trained_model_passes_the_whole_trial(sentiment, device, level, caplog):
    weights = getattr(Han.from_checkpoint(sentiment.checkpoint).to(device), level).weights()
    assert gpu_encoder(weights, frozen=True).path == "Triton kernels"
    assert not caplog.text


@pytest.mark.parametrize(
    ("shape", "reason"), [({"cell": "lstm"}, "lstm"), ({"hidden": LARGEST_HIDDEN + 1}, "hidden")]
)
def test_a_model_without_a_kernel_runs_the_reference(device, shape, reason):
    assert_falls_back(network(**shape), device, reason)


def test_without_triton_the_reference_runs(device, monkeypatch, caplog):
    monkeypatch.delitem(sys.modules, gpu.__name__)
    monkeypatch.setitem(sys.modules, "triton", None)
    assert_falls_back(network(), device, "triton")
    assert "plain PyTorch" in caplog.text


def test_a_kernel_that_cannot_launch_is_not_used(device, short_trial, monkeypatch):
    def fail(*arguments):
        raise RuntimeError("Failed to find C compiler.")

    after_each_launch(monkeypatch, gpu.score, fail)
    assert_falls_back(network(), device, "C compiler")


@pytest.mark.parametrize("factor", [1.1, float("nan")])
@pytest.mark.parametrize("output", [-3, -2, -1], ids=["pooled", "attention", "terms"])
def test_a_wrong_kernel_is_not_used(device, short_trial, monkeypatch, caplog, output, factor):
    def spoil(*arguments):
        if arguments[output] is not None:
            arguments[output].mul_(factor)

    after_each_launch(monkeypatch, gpu.pool, spoil)
    assert_falls_back(network(), device, "off by")
    assert "off by" in caplog.text


def test_wrong_gradients_are_found_once(device, short_trial, monkeypatch, caplog):
    after_each_launch(monkeypatch, gpu.recur_backward, lambda *arguments: arguments[-1].mul_(1.1))
    level = network().to(device).words
    assert all("off by" in level.encoder().path for _ in range(3))
    assert len(caplog.records) == 1


@pytest.mark.parametrize("frozen", [True, False])
def test_the_trial_leaves_its_caller_alone(device, short_trial, frozen):
    level, seed = network().to(device).words, torch.get_rng_state()
    with torch.inference_mode():
        assert gpu_encoder(level.weights(), frozen).path.startswith("Triton")
    assert torch.equal(seed, torch.get_rng_state())
    assert all(parameter.grad is None for parameter in level.parameters())


def test_a_card_that_cannot_compute_is_not_chosen(monkeypatch, caplog):
    def fail(*arguments, **settings):
        raise RuntimeError("CUDA error: no kernel image is available\nMore advice.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert choose_device("auto") == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(UsageError, match=r"no usable GPU .*no kernel image"):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("name", "capability", "automatic"), [("Tesla T4", (7, 5), "cpu"), ("A100", (8, 0), "cuda")]
)
def test_an_old_card_is_used_only_when_asked_for(monkeypatch, caplog, name, capability, automatic):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: name)
    monkeypatch.setattr(devices, "_gpu_fault", lambda: None)
    assert (choose_device("auto"), choose_device("cuda")) == (automatic, "cuda")
    assert (name in caplog.text) == (automatic == "cpu")
