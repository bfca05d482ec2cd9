"""The names of a run's models, which begin their columns."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence

from han_model.errors import Setting, UsageError

MODEL_COLUMNS = tuple(
    "model label confidence score labels scores top_sentences opposing_sentences "  # noqa: SIM905
    "top_words sentences sentence_count word_count unknown_share".split()
)
MOST_MODELS = 32  # in one run; a worker holds them all
KEPT_PREFIX = "input_"  # for a kept field whose name is taken
_NAME = re.compile("[A-Za-z][A-Za-z0-9_]{0,99}")  # which no SQL needs to quote

ModelPath = str | os.PathLike[str]
Models = ModelPath | Sequence[ModelPath] | Mapping[str, ModelPath]


def name_models(models: Models) -> dict[str, str]:
    """The path of each model, given as `NAME=PATH` or as a path. An only model is named ""."""
    if isinstance(models, Mapping):
        pairs = [(name, os.fspath(path)) for name, path in models.items()]
    else:
        pairs = list(map(_parsed, [models] if isinstance(models, str | os.PathLike) else models))
    if not pairs or not all(path for _, path in pairs):
        raise UsageError(Setting("model"), " needs a folder made by `han train`, or `sentiment`")
    if len(pairs) > MOST_MODELS:
        raise UsageError(f"a run takes at most {MOST_MODELS} models: use several output folders")
    if len(pairs) == 1:
        return {"": pairs[0][1]}
    for name, _ in pairs:
        check_name(name)
    for (name, path), (other, other_path) in itertools.combinations(pairs, 2):
        if _columns(name) & _columns(other):
            raise UsageError(
                f"the columns of {path} and {other_path} would share names: name each, as in ",
                Setting("model", f"first={path}"),
            )
    return dict(pairs)


def default_name(path: str) -> str:
    """After the model's folder."""
    folder = (path if "://" in path else os.path.abspath(path)).rstrip("/").rpartition("/")[2]
    name = re.sub("[^A-Za-z0-9]+", "_", folder).strip("_")[:90]
    return name if _can_name(name) else f"model_{name}".rstrip("_")


def check_name(name: str) -> None:
    if not _can_name(name):
        raise UsageError(
            f"{name!r} cannot name a model: use letters, digits and _, a letter first, "
            "and not `input`, `top` or `opposing`"
        )


def prefixed(model: str, column: str) -> str:
    return f"{model}_{column}" if model else column


def _can_name(name: str) -> bool:
    is_taken = f"{name.lower()}_" == KEPT_PREFIX or _columns(name) & _columns("")
    return bool(_NAME.fullmatch(name)) and not is_taken


def _columns(model: str) -> set[str]:
    return {prefixed(model, column).lower() for column in MODEL_COLUMNS}


def _parsed(model: ModelPath) -> tuple[str, str]:
    """A path may hold `=` too, as in runs/rate=0.1."""
    name, equals, path = (whole := os.fspath(model)).partition("=")
    if equals and isinstance(model, str) and "/" not in name and not os.path.exists(whole):
        return name, os.path.expanduser(path)  # a shell leaves ~ alone after `=`
    return default_name(whole), whole
