"""Model folders in any store. A job refers to its model by path and hash."""

import os
from typing import NamedTuple

from han_model.checkpoint import Checkpoint, load_checkpoint, shipped_models
from han_model.errors import UsageError
from pipeline.storage import read_bytes, store_for
from pipeline.storage.store import StoreOutage


class ModelReference(NamedTuple):
    path: str
    hash: str


def open_model(model: str | os.PathLike[str]) -> tuple[ModelReference, Checkpoint]:
    """Read and verify a shipped, local or remote model."""
    path = os.fspath(model)
    try:
        checkpoint = load_checkpoint(path, read_bytes)
    except StoreOutage:
        raise
    except UsageError as error:  # it takes a file that cannot be read for a damaged one
        raise error.__cause__ if isinstance(error.__cause__, StoreOutage) else error from None
    except OSError as error:
        raise UsageError(f"cannot read the model: {error}") from error
    if path not in shipped_models():
        path = store_for(path).canonical(path)
    return ModelReference(path, checkpoint.hash), checkpoint
