"""What there is to compute on."""

import logging

from han_model.errors import Setting, UsageError

DEVICES = ("auto", "cpu", "cuda")
# On a card older than Ampere, such as a T4, Triton uses no tensor cores and spills registers.
_FIRST_SUITED = (8, 0)

_log = logging.getLogger(__name__)


def choose_device(device: str) -> str:
    import torch

    if device not in DEVICES:
        raise UsageError(Setting("device"), f" must be one of {', '.join(DEVICES)}, not {device!r}")
    if device == "cpu":
        return device
    present = torch.cuda.is_available()
    fault = _gpu_fault() if present else "PyTorch finds none"
    if not fault and device == "auto" and torch.cuda.get_device_capability() < _FIRST_SUITED:
        _log.warning(
            "Using the CPU, since the kernels do not suit the %s: ask for cuda to use it anyway",
            torch.cuda.get_device_name(),
        )
        return "cpu"
    if not fault:
        return "cuda"
    if device == "cuda":
        raise UsageError(f"there is no usable GPU ({fault}): use ", Setting("device", "cpu"))
    if present:
        _log.warning("Using the CPU, since the GPU failed: %s", fault)
    return "cpu"


def _gpu_fault() -> str | None:
    """PyTorch also counts a card that it was not built for, or that another process has taken."""
    import torch

    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None
