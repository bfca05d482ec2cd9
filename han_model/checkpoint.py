"""The model folder: safetensors and JSON, with nothing to unpickle or download.

Reading and checking one imports neither PyTorch nor Numba, so a job with no work to do is quick.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy import asarray
from numpy.typing import ArrayLike
from safetensors import SafetensorError

from han_model.errors import UsageError
from han_model.text.punkt import Punkt

FORMAT_VERSION = 2
FILES = "config.json", "weights.safetensors", "vocabulary.json", "punkt.json"
CONFIG, WEIGHTS, VOCABULARY, PUNKT = FILES
_PRETRAINED = Path(__file__).parent / "pretrained"
GATES = {"gru": 3, "lstm": 4}


@dataclass(frozen=True)
class Shape:
    words: int
    classes: int
    embedding: int
    hidden: int
    cell: str = "gru"
    pooling: str = "attention"
    attention: int | None = None  # its units; the paper has as many as the state of both directions

    @property
    def attention_units(self) -> int:
        return self.attention or 2 * self.hidden

    def weight_sizes(self) -> dict[str, tuple[int, ...]]:
        """The arrays that the weights file must hold."""
        hidden, both, gates = self.hidden, 2 * self.hidden, GATES[self.cell]
        sizes: dict[str, tuple[int, ...]] = {"embedding.weight": (self.words, self.embedding)}
        for level, width in (("words", self.embedding), ("sentences", both)):
            sizes |= {
                f"{level}.input.weight": (gates * both, width),
                f"{level}.input.bias": (gates * both,),
                f"{level}.recurrent": (2, hidden, gates, hidden),
                f"{level}.candidate_bias": (2, hidden),
                f"{level}.attention": (both, self.attention_units),
                f"{level}.attention_bias": (self.attention_units,),
                f"{level}.context": (
                    self.attention_units,
                    both if self.pooling == "featurewise" else 1,
                ),
            }
        return sizes | {"head.weight": (self.classes, both), "head.bias": (self.classes,)}


@dataclass(frozen=True)
class Calibration:
    """Logits are divided by `temperature`. The rest is for multi-label models."""

    temperature: float = 1.0
    threshold: float = 0.5
    at_least_one: bool = False


def _write_file(path: str, content: bytes) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


@dataclass(frozen=True)
class Checkpoint:
    shape: Shape
    weights: Mapping[str, ArrayLike] = field(repr=False)
    vocabulary: list[str] = field(repr=False)
    punkt: Punkt = field(repr=False)
    labels: list[str]
    multi_label: bool = False
    calibration: Calibration = field(default_factory=Calibration)
    training: dict[str, Any] = field(default_factory=dict, repr=False)
    scored: bool = False  # the labels are the levels of a scale
    format_version: int = FORMAT_VERSION

    @property
    def minds_unknown_words(self) -> bool:
        """Whether it respells them, and abstains where all are. Format 1 must keep its rows."""
        return self.format_version > 1

    def files(self) -> dict[str, bytes]:
        """The folder's files by name. The config, which vouches for the others, comes last."""
        config = {**self._behaviour(), "training": self.training}
        return {**self._data_files, CONFIG: json.dumps(config, indent=1).encode() + b"\n"}

    def save(self, folder: str | Path, write: Callable[[str, bytes], object] = _write_file) -> None:
        """`write` puts bytes at a path."""
        for name, content in self.files().items():
            write(f"{str(folder).rstrip('/')}/{name}", content)

    @cached_property
    def hash(self) -> str:
        """Changes with anything that can change a prediction, and with nothing else."""
        return _sha256(json.dumps(self._behaviour(), sort_keys=True).encode())[:16]

    def _behaviour(self) -> dict[str, Any]:
        return {
            "format_version": self.format_version,
            "shape": {name: size for name, size in vars(self.shape).items() if size is not None},
            "labels": self.labels,
            "multi_label": self.multi_label,
            **({"scored": self.scored} if self.format_version > 1 else {}),
            "calibration": dataclasses.asdict(self.calibration),
            "sha256": {name: _sha256(content) for name, content in self._data_files.items()},
        }

    @cached_property
    def _data_files(self) -> dict[str, bytes]:
        weights = {name: asarray(array, order="C") for name, array in self.weights.items()}
        return {
            WEIGHTS: safetensors.numpy.save(weights),
            VOCABULARY: json.dumps(self.vocabulary, ensure_ascii=False).encode(),
            PUNKT: json.dumps(vars(self.punkt), ensure_ascii=False).encode(),
        }


def shipped_models() -> list[str]:
    return sorted(config.parent.name for config in _PRETRAINED.glob(f"*/{CONFIG}"))


def load_checkpoint(
    model: str | Path, read: Callable[[str], bytes] = lambda path: Path(path).read_bytes()
) -> Checkpoint:
    """Open a shipped model by name, or a folder. `read` gives the bytes at a path."""
    folder = str(model).rstrip("/")
    if model in shipped_models():
        if Path(model, CONFIG).exists():
            raise UsageError(
                f"{model!r} is both a shipped model and a folder here: write ./{model} for the "
                "folder, or rename it"
            )
        folder = str(_PRETRAINED / model)
    try:
        config = read(f"{folder}/{CONFIG}")
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(
            f"no model at {model}: give a folder made by `han train`, or a shipped model "
            f"({', '.join(shipped_models())})"
        ) from None
    try:
        return _parse(json.loads(config), {name: read(f"{folder}/{name}") for name in FILES[1:]})
    except UsageError as error:
        raise UsageError(f"cannot use the model at {model}: ", *error.args) from None
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        cause = f"{CONFIG} lacks {error}" if isinstance(error, KeyError) else str(error)
        raise UsageError(
            f"the model at {model} is damaged ({cause.splitlines()[0]}): copy or train it again"
        ) from error


def _parse(config: dict[str, Any], files: dict[str, bytes]) -> Checkpoint:
    if config["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise UsageError(
            f"it has format {config['format_version']} and this release reads formats up to "
            f"{FORMAT_VERSION}; upgrade han-pipeline"
        )
    for name, content in files.items():
        if _sha256(content) != config["sha256"][name]:
            raise ValueError(f"{name} does not match its checksum")
    shape, weights = Shape(**config["shape"]), safetensors.numpy.load(files[WEIGHTS])
    checkpoint = Checkpoint(
        shape,
        weights,
        json.loads(files[VOCABULARY]),
        Punkt(**json.loads(files[PUNKT])),
        config["labels"],
        config["multi_label"],
        Calibration(**config["calibration"]),
        config["training"],
        config["format_version"] > 1 and config["scored"],
        config["format_version"],
    )
    # The hash must follow the stored bytes, however a later library would write them.
    vars(checkpoint)["_data_files"] = files
    # Compiled code trusts these sizes.
    if (shape.words, shape.classes) != (len(checkpoint.vocabulary) + 1, len(checkpoint.labels)):
        raise ValueError("its shape does not match its vocabulary and labels")
    if shape.weight_sizes() != {name: array.shape for name, array in weights.items()}:
        raise ValueError("its shape does not match its weights")
    return checkpoint


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
