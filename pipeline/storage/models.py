"""Models by reference: the launcher checks one, and each worker process loads it once."""

import functools
import os
import threading
from typing import NamedTuple

from han_model.checkpoint import FILES, Checkpoint, load_checkpoint, shipped_models
from han_model.classifier import Classifier
from han_model.errors import UsageError
from pipeline.storage import read_bytes, store_for

_LOADING = threading.Lock()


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


def check_model_folder(folder: str, overwrite: bool) -> None:
    """Refuse now what would otherwise fail, or destroy a model, at the end of a long training."""
    store = store_for(folder)
    try:
        taken = set(store.names(folder)) & set(FILES)
        if taken and not overwrite:
            raise UsageError(
                f"{folder} already has a {min(taken)}: choose another folder, or pass --overwrite"
            )
        with store.create(probe := f"{store.canonical(folder)}/.writable"):
            pass
        store.delete(probe)
    except OSError as error:
        raise UsageError(f"cannot write to {folder} ({error}): choose another folder") from error


def save_model(checkpoint: Checkpoint, folder: str) -> None:
    store = store_for(folder)
    for name, content in checkpoint.files().items():
        with store.create(f"{store.canonical(folder)}/{name}") as file:
            file.write(content)


def shared_classifier(model: ModelReference, device: str) -> Classifier:
    with _LOADING:
        return _load(model, device)


@functools.lru_cache(maxsize=8)
def _load(model: ModelReference, device: str) -> Classifier:
    checkpoint = load_checkpoint(model.path, read_bytes)
    if checkpoint.hash != model.hash:
        raise UsageError(f"the model at {model.path} has changed since the job was launched")
    return Classifier(checkpoint, device)
