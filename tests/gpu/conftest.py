"""The kernels run on a GPU where there is one, and otherwise in Triton's interpreter."""

import os
import sys

import pytest
import torch

from han_model.kernels.gpu import choice as gpu_choice

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    assert "triton" not in sys.modules, "Triton chooses its interpreter when it is imported"
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def device(monkeypatch):
    """A network on this device gets a GPU's back ends, and its new buffers are full of NaN."""
    monkeypatch.setattr(gpu_choice, "_training_faults", {})
    if DEVICE == "cpu":
        monkeypatch.setattr("han_model.kernels.encoder_for", _as_on_a_gpu)
        _watch_memory(monkeypatch)
    torch.use_deterministic_algorithms(True, warn_only=True)  # which fills them
    yield DEVICE
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def short_trial(monkeypatch):
    """For tests of something else: the whole trial takes the interpreter seconds."""
    monkeypatch.setattr(gpu_choice, "_TRIAL_LENGTHS", (2,))


def _as_on_a_gpu(weights, frozen):
    if weights.recurrent.dtype == torch.float64:
        return gpu_choice.ReferenceEncoder(weights)
    return gpu_choice.gpu_encoder(weights, frozen)


def _watch_memory(monkeypatch):
    """Fail on what the interpreter forgives: a stray access, and a load that races a store."""
    from triton.runtime import interpreter

    buffers, uses = [], {}
    run = interpreter.InterpretedFunction.run

    def launch(kernel, *arguments, **settings):
        tensors = [one for one in arguments if isinstance(one, torch.Tensor)]
        assert all(tensor.is_contiguous() for tensor in tensors)
        buffers[:] = [range(one.data_ptr(), one.data_ptr() + one.nbytes) for one in tensors]
        uses.clear()
        return run(kernel, *arguments, **settings)

    def watch(use, mask_place):
        access = getattr(interpreter.InterpreterBuilder, use)

        def watched(builder, *arguments, **settings):
            addresses = arguments[0].data[arguments[mask_place].data.astype(bool)]
            if addresses.size:
                low, high = int(addresses.min()), int(addresses.max())
                within = [buffer for buffer in buffers if low in buffer and high in buffer]
                assert within, "out of bounds"
                assert uses.setdefault(within[0], use) == use, "loaded and stored in one launch"
            return access(builder, *arguments, **settings)

        monkeypatch.setattr(interpreter.InterpreterBuilder, use, watched)

    monkeypatch.setattr(interpreter.InterpretedFunction, "run", launch)
    watch("create_masked_load", 1)
    watch("create_masked_store", 2)
