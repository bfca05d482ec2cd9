"""What a label's text says, however the program or the person that saved it spelt it."""

import ast
import contextlib
import enum
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

from han_model.errors import Setting, UsageError

_SUMS_TO_ONE = 0.02  # rounded probabilities may add up to this much over one
_MISSING = {"", "NaN", "<NA>", "#N/A", "\\N"}  # from pandas, Excel and SQL; no class is called so
_YES_OR_NO = {
    **dict.fromkeys(["true", "yes", "y", "x"], 1.0),
    **dict.fromkeys(["false", "no", "n"], 0.0),
}
_WHOLE_NUMBER = re.compile(r"(?:\+|-(?=0(?:\.0*)?$))?(-?(?:0|[1-9][0-9]*))(?:\.0*)?")

# How Python, NumPy and R print a collection, and each value in it.
_COLLECTION = re.compile(
    r"(?:array\(|tensor\()?\[(.*)\](?:,\s*dtype=[^()]*)?\)?|c\((.*)\)|\(.*\)|\{(.*)\}"
    r"|set\(\)|character\(0\)",
    re.DOTALL,
)
_BARE_MARKS = re.compile(r"[01](?:(?:[,;|] ?| )[01]){2,}")  # two could be a decimal comma
_LITERAL = r"""u?'(?:[^'\\]|\\.)*+'|u?"(?:[^"\\]|\\.)*+"|[-+]?[0-9.]++(?:e[-+]?[0-9]+)?"""
_PRINTED_VALUE = re.compile(
    rf"(?:np\.\w+\((?P<wrapped>{_LITERAL})\)|(?P<bare>{_LITERAL})|(?:np\.)?(?P<truth>True|False)_?)"
    r"(?P<gap>\s++(?![,:\])}]))?"
)


class Form(enum.Enum):
    NAME = enum.auto()
    LIST = enum.auto()
    SHARES = enum.auto()  # a number from 0 to 1 for each class


class Label(NamedTuple):
    shares: dict[str, float]
    form: Form = Form.NAME
    items: tuple[Any, ...] = ()  # a list's, in order and with repeats, since it may be a vector

    @property
    def is_several(self) -> bool:
        """Whether it can only be a multi-label corpus's."""
        total = sum(self.shares.values())
        return self.form is Form.LIST or total == 0 or total > 1 + _SUMS_TO_ONE


def canonical(name: str) -> str:
    """The form in which two spellings of one class are equal: 1 and 1.0, or True and true."""
    name = unicodedata.normalize("NFC", name.strip())
    if name.lower() in ("true", "false"):
        return name.lower()
    # Fractions stay as they are: 1.1 and 1.10 may be two sections of a code.
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(name)) else name


def parse_label(text: str | None) -> Label | None:
    """A name, a list, or numbers by name, as JSON or as a program prints them. None is no label."""
    if (text := (text or "").strip()) in _MISSING:
        return None
    value = _decode(text)
    if isinstance(value, str):
        return Label({value: 1.0})
    try:
        if isinstance(value, dict) and isinstance(value.get("label"), str):
            value = [value]
        if value and isinstance(value, list) and all(isinstance(item, dict) for item in value):
            value = {item["label"]: item["score"] for item in value}  # as in the `scores` column
        if isinstance(value, list):
            return list_of(value)
        shares = {_name(name): _share(share) for name, share in value.items() if share is not None}
        if all(0 <= share <= 1 for share in shares.values()):
            return Label(shares, Form.SHARES) if shares else None
    except (KeyError, TypeError, ValueError):
        pass
    raise UsageError(
        f"the label {text[:60]} is not a name, a list of names, or probabilities such as "
        '{"good": 0.9, "bad": 0.1}'
    )


def list_of(items: list[Any]) -> Label:
    names = filter(None, map(_name, items))  # splitting an empty string leaves [""]
    return Label(dict.fromkeys(names, 1.0), Form.LIST, tuple(items))


def join_columns(cells: Mapping[str, str | None]) -> str | None:
    """One label from a row's several label fields: a mark for each class, or a name in each."""
    filled = {field: text for field, cell in cells.items() if (text := (cell or "").strip())}
    filled = {field: text for field, text in filled.items() if text not in _MISSING}
    shares = {field: _share(filled.get(field, 0)) for field in cells}
    if not filled:
        return None
    if all(0 <= share <= 1 for share in shares.values()):
        return json.dumps(shares)
    if all(math.isnan(shares[field]) for field in filled):
        return json.dumps(list(filled.values()))
    field = next(field for field, share in shares.items() if not 0 <= share <= 1)
    raise UsageError(
        f"{field!r} holds {filled[field][:40]!r}: where ",
        Setting("label_field"),
        " repeats, the fields must all hold marks (0 to 1, true, false or x), or all hold names",
    )


def number_in(name: str) -> float:
    """NaN for anything else."""
    try:
        return float(name)
    except ValueError:
        return math.nan


def _share(value: Any) -> float:
    text = str(value).strip().lower()
    return _YES_OR_NO.get(text, number_in(text))


def _name(item: object) -> str:
    if item is None or isinstance(item, list | dict):
        raise TypeError
    return item.strip() if isinstance(item, str) else json.dumps(item)


def _decode(text: str) -> Any:
    """A list or a dict, or else the text itself, since `[deleted]` and `(0, 5]` are names."""
    if _BARE_MARKS.fullmatch(text):
        return [int(mark) for mark in text if mark in "01"]
    if not (whole := _COLLECTION.fullmatch(text)):
        return text
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    # Braces are tried as a list first, since a set would lose the order of PostgreSQL's {0,1,0}.
    for source in [text] if text[0] == "(" else [f"[{''.join(whole.groups(''))}]", text]:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = ast.literal_eval(_PRINTED_VALUE.sub(_as_literal, source))
            if isinstance(value, list | tuple | dict):
                return value if isinstance(value, dict) else list(value)
    return text


def _as_literal(found: re.Match[str]) -> str:
    """NumPy prints no commas, and Python would join its ['a' 'b'] into one name."""
    return (found["wrapped"] or found["bare"] or found["truth"]) + ("," if found["gap"] else "")
