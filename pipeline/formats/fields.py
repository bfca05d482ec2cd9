"""Finding the fields that a call names among those that a file has."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from han_model.errors import Setting, UsageError

Path = tuple[str, ...]


class Sample(NamedTuple):
    """What the head of one file shows."""

    fields: list[str]  # all that it has
    types: dict[str, pa.DataType]  # of the named fields that it has


def match(name: str, keys: Iterable[str]) -> str | None:
    """The key spelt `name`, or else the only one that differs just in case and outer spaces."""
    if name in keys:
        return name
    folded = name.strip().casefold()
    close = [key for key in keys if key.strip().casefold() == folded]
    return close[0] if len(close) == 1 else None


def find(name: str, tree: Mapping[str, Any]) -> Path | None:
    """The keys that lead to `name` in nested dicts. A key may itself hold dots."""
    if (key := match(name, tree)) is not None:
        return (key,)
    for dot in (index for index, character in enumerate(name) if character == "."):
        key = match(name[:dot], tree)
        if key is not None and type(tree[key]) is dict:  # noqa: SIM102
            if rest := find(name[dot + 1 :], tree[key]):
                return (key, *rest)
    return None


def pick(tree: Any, path: Path) -> Any:
    for key in path:
        tree = tree.get(key) if type(tree) is dict else None
    return tree


def dotted_names(tree: Mapping[str, Any], prefix: str = "") -> list[str]:
    names = []
    for key, value in tree.items():
        nested = type(value) is dict and value
        names += dotted_names(value, f"{prefix}{key}.") if nested else [prefix + key]
    return names


def no_such_field(name: str, setting: str, fields: list[str]) -> UsageError:
    listed = ", ".join(repr(field[:40]) for field in fields[:30]) + ", ..." * (len(fields) > 30)
    choice = f" takes one of {listed}" if fields else " does not apply to plain text"
    return UsageError(f"there is no field {name!r}; ", Setting(setting), choice)
