from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from han_model.kernels.gpu.transfer import to_device, to_host

ARRAYS = [np.arange(5, dtype=np.int32), np.zeros(0), np.eye(3, dtype=np.float32)]


def test_arrays_come_back_as_they_went(device):
    back = to_host(to_device(ARRAYS, torch.device(device)))
    for found, sent in zip(back, ARRAYS, strict=True):
        np.testing.assert_array_equal(found, sent, strict=True)


def test_copies_are_queued_and_read_after_one_wait(monkeypatch):
    """The host poses as a card, and notes what is asked of it."""
    steps = []

    def copy(tensor, device, non_blocking=False):
        steps.append("queue" if non_blocking else "wait")
        return tensor

    stream = SimpleNamespace(synchronize=lambda: steps.append("wait"))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(Tensor, "is_cuda", True)
    monkeypatch.setattr(Tensor, "to", copy)
    monkeypatch.setattr(Tensor, "pin_memory", lambda tensor: steps.append("pin") or tensor)
    monkeypatch.setattr(Tensor, "numpy", lambda tensor: steps.append("read"))
    to_host(to_device(ARRAYS, torch.device("cuda")))
    assert steps == ["pin", "queue"] * 3 + ["queue"] * 3 + ["wait"] + ["read"] * 3
