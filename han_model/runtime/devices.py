"""What there is to compute on."""

import logging

from han_model.errors import Setting, UsageError

DEVICES = ("auto", "cpu", "cuda")


def choose_device(device: str) -> str:
    import torch

    if device not in DEVICES:
        raise UsageError(Setting("device"), f" must be one of {', '.join(DEVICES)}, not {device!r}")
    if device == "cpu":
        return device
    present = torch.cuda.is_available()
    fault = _gpu_fault() if present else "PyTorch finds none"
    if not fault:
        return "cuda"
    if device == "cuda":
        raise UsageError(f"there is no usable GPU ({fault}): use ", Setting("device", "cpu"))
    if present:
        logging.getLogger(__name__).warning("Using the CPU, since the GPU failed: %s", fault)
    return "cpu"


def _gpu_fault() -> str | None:
    """PyTorch also counts a card that it was not built for, or that another process has taken."""
    import torch

    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None
