"""Finding the fields that a call names among those that a file, or its path, has."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from han_model.errors import Setting, UsageError
from pipeline.formats.values import Number, printable

Path = tuple[str, ...]

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Sample(NamedTuple):
    """What the head of one file shows."""

    fields: list[str]  # all that it has
    types: dict[str, pa.DataType]  # of the named fields that it has
    columns: dict[str, pa.DataType]  # its top-level fields, at least where all are to be kept
    is_list_of_lines: bool = False  # a text that looks like many documents, and will be one


class Each(list[Any]):
    """What a path gives where it passes through a list: a value for each item."""


def match(name: str, keys: Iterable[str]) -> str | None:
    """The key spelt `name`, or else the only one that differs just in case and outer spaces."""
    if name in keys:
        return name
    folded = name.strip().casefold()
    close = [key for key in keys if key.strip().casefold() == folded]
    return close[0] if len(close) == 1 else None


def assign(keys: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """The column for each of a file's keys: an existing one, if only in another case, or a new."""
    names = {printable(key): key for key in keys}
    known = dict.fromkeys(columns)
    spare = {column.casefold(): column for column in known if column not in names}
    return {
        name if name in known else spare.pop(name.casefold(), name): key
        for name, key in names.items()
    }


def find(name: str, tree: Mapping[str, Any]) -> Path | None:
    """The keys that lead to `name` in nested dicts and lists. A key may itself hold dots."""
    if (key := match(name, tree)) is not None:
        return (key,)
    for dot in (index for index, character in enumerate(name) if character == "."):
        key = match(name[:dot], tree)
        if key is not None and (rest := find(name[dot + 1 :], _members(tree[key]))):
            return (key, *rest)
    return None


def pick(tree: Any, path: Path) -> Any:
    for depth, key in enumerate(path):
        if type(tree) is list:
            return Each(pick(item, path[depth:]) for item in tree)
        tree = tree.get(key) if type(tree) is dict else None
    return tree


def has(tree: Any, path: Path) -> bool:
    for key in path:
        if key not in (members := _members(tree)):
            return False
        tree = members[key]
    return True


def paragraphs(value: Any) -> Any:
    """The messages of a chat as one text. Any other value stays as it is."""
    if type(value) is not Each:
        return value
    texts = []
    for message in value:
        # A message is a string, or a list of parts, of which some have a text.
        for part in message if isinstance(message, list) else [message]:
            text = part.get("text") if type(part) is dict else paragraphs(part)
            if text is not None and type(text) is not str:
                return value
            if text and not text.isspace():
                texts.append(text)
    return "\n\n".join(texts)


def dotted_names(tree: Mapping[str, Any], prefix: str = "") -> list[str]:
    names = []
    for key, value in tree.items():
        nested = _members(value)
        names += dotted_names(nested, f"{prefix}{key}.") if nested else [prefix + key]
    return names


def partition_values(source: str) -> dict[str, str | None]:
    """The fields that folders such as `year=2026` give to the records under them."""
    values: dict[str, str | None] = {}
    for folder in printable(source).split("/")[:-1] if "=" in source else ():
        key, equals, value = map(unquote, folder.partition("="))
        if key and equals:
            is_integer = value.isascii() and value.isdigit() and str(int(value)) == value
            values[key] = Number(value) if is_integer else value
            if value in ("", _NULL_PARTITION):
                values[key] = None
    return values


def listed(fields: list[str]) -> str:
    return ", ".join(repr(field[:40]) for field in fields[:30]) + ", ..." * (len(fields) > 30)


def no_such_field(name: str, setting: str, fields: list[str]) -> UsageError:
    choice = f" takes one of {listed(fields)}" if fields else " does not apply to plain text"
    return UsageError(f"there is no field {name!r}; ", Setting(setting), choice)


def _members(value: Any) -> Mapping[str, Any]:
    """Of an object, or of the objects in a list."""
    if type(value) is list:
        return {key: item for one in value if type(one) is dict for key, item in one.items()}
    return value if type(value) is dict else {}
