"""Model folders in any store. A job refers to its model by path and hash."""

import os
from typing import NamedTuple

from han_model.checkpoint import Checkpoint, load_checkpoint, shipped_models
from han_model.errors import UsageError
from pipeline.storage import read_bytes, store_for


class ModelReference(NamedTuple):
    path: str
    hash: str


def open_model(model: str | os.PathLike[str]) -> tuple[ModelReference, Checkpoint]:
    """Read and verify a shipped, local or remote model."""
    path = os.fspath(model)
    try:
        checkpoint = load_checkpoint(path, read_bytes)
    except OSError as error:
        raise UsageError(f"cannot read the model: {error}") from error
    if path not in shipped_models():
        path = store_for(path).canonical(path)
    return ModelReference(path, checkpoint.hash), checkpoint
