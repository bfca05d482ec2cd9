"""An unfinished training's state on disk, so that it can resume."""

import json
import os
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

_FILE = "unfinished-{}.safetensors"


class Snapshots:
    """`identity` stands for the data and the recipe. Another training's snapshots are ignored."""

    def __init__(self, folder: Path | None, identity: str) -> None:
        self._folder, self._identity = folder, identity

    def save(self, name: str, tensors: dict[str, Tensor], notes: Any = None) -> None:
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            metadata = {"identity": self._identity, "notes": json.dumps(notes)}
            safetensors.torch.save_file(tensors, partial := self._file("next"), metadata)
            os.replace(partial, self._file(name))

    def load(self, name: str) -> tuple[dict[str, Tensor], Any]:
        """The tensors and the notes. Without a snapshot there are no tensors."""
        if not self._folder or not self._file(name).exists():
            return {}, None
        with safetensors.safe_open(self._file(name), "pt") as file:
            metadata = file.metadata()
        if metadata["identity"] != self._identity:
            return {}, None
        return safetensors.torch.load(self._file(name).read_bytes()), json.loads(metadata["notes"])

    def _file(self, name: str) -> Path:
        assert self._folder
        return self._folder / _FILE.format(name)


def remove_snapshots(folder: Path) -> None:
    for file in folder.glob(_FILE.format("*")):
        file.unlink()
