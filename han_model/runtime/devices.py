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
    if device == "cuda":
        if fault := _gpu_fault() if torch.cuda.is_available() else "PyTorch finds none":
            raise UsageError(f"there is no usable GPU ({fault}): use ", Setting("device", "cpu"))
        return device
    if reason := passed_over():
        _log.warning("Using the CPU, since %s", reason)
    return "cuda" if torch.cuda.is_available() and not reason else "cpu"


def passed_over() -> str | None:
    """Why `auto` leaves the card that is here unused, if it does."""
    import torch

    if not torch.cuda.is_available():
        return None
    if fault := _gpu_fault():
        return f"the GPU failed: {fault}"
    if torch.cuda.get_device_capability() < _FIRST_SUITED:
        return f"the {torch.cuda.get_device_name()} is too old to be used unless cuda is asked for"
    return None


def _gpu_fault() -> str | None:
    """PyTorch also counts a card that it was not built for, or that another process has taken."""
    import torch

    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None
