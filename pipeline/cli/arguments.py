"""Flags that several commands share, and a parser whose errors are one line."""

import argparse
import difflib
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from han_model.errors import Setting, UsageError
from han_model.runtime.devices import DEVICES

# The flags whose Python keywords are spelt in another way.
_FLAGS = {"inputs": "input", "text_fields": "text_field", "label_fields": "label_field"}
_GIVEN_ONCE = (argparse._StoreAction, argparse._StoreConstAction)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self._unknown: list[str] = []

    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        flags = itertools.takewhile(lambda argument: argument != "--", args)
        names = [argument.partition("=")[0] for argument in flags if argument.startswith("--")]
        self._unknown = [name for name in names if name not in self.flags()]
        # No flag of Beam's is this like one of ours, so Beam need not be imported to ask it.
        self._refuse_misspelt(0.9, lambda name, flag: True)
        # argparse would let the last one replace the others in silence.
        for action, count in Counter(map(self._option_string_actions.get, names)).items():
            if count > 1 and isinstance(action, _GIVEN_ONCE):
                raise UsageError(f"{action.option_strings[0]} is given {count} times: give it once")
        return super().parse_known_args(args, namespace)

    def _refuse_misspelt(self, likeness: float, matters: Callable[[str, str], bool]) -> None:
        for name in self._unknown:
            close = difflib.get_close_matches(name, self.flags(), 1, likeness)
            if close and matters(name, close[0]):
                raise UsageError(f"there is no flag {name}: did you mean {close[0]}?")

    def error(self, message: str) -> NoReturn:
        # A required flag that is missing has most often been misspelt.
        self._refuse_misspelt(0.75, lambda name, flag: flag in message or name in message)
        raise UsageError(f"{message}; see `{self.prog} --help`")


def with_underscores(arguments: Sequence[str]) -> list[str]:
    """--text-field is --text_field."""

    def respell(argument: str) -> str:
        name, equals, value = argument.partition("=")
        is_flag = name.startswith("--") and " " not in name
        return "--" + name[2:].replace("-", "_") + equals + value if is_flag else argument

    flags = list(itertools.takewhile(lambda argument: argument != "--", arguments))
    return [*map(respell, flags), *arguments[len(flags) :]]


def spelt_with_flags(error: UsageError) -> str:
    def flag(name: str, value: object) -> str:
        return f"--{_FLAGS.get(name, name)}" + (
            "" if value is None or value is True else f" {value}"
        )

    return "".join(flag(*part) if isinstance(part, Setting) else part for part in error.args)


def add_model_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--model", required=True, help="a folder made by `han train`, or `sentiment`"
    )
    add_device_argument(parser)


def add_device_argument(parser: Parser) -> None:
    parser.add_argument(
        "--device", choices=DEVICES, default="auto", help="auto takes a GPU where there is one"
    )


def add_input_arguments(parser: Parser, required: bool = True) -> None:
    from pipeline.formats.options import FORMATS

    add = parser.add_argument_group("input").add_argument
    add(
        "--input",
        action="extend",
        nargs="+",
        required=required,
        metavar="PATH",
        help="a file, a folder or a pattern; may be repeated",
    )
    add(
        "--text_field",
        action="append",
        dest="text_fields",
        metavar="FIELD",
        help="default: text; repeated, the fields are joined as paragraphs",
    )
    add("--id_field", metavar="FIELD", help="default: id, or else the source and position")
    add("--format", choices=FORMATS, help="default: by each file's extension")
    add(
        "--columns",
        type=lambda names: [name.strip() for name in names.split(",")],
        metavar="A,B",
        help="the names of the columns, for a table without a header",
    )
    add("--encoding", help="default: utf-8")
    add("--max_document_bytes", type=int, metavar="N", help="default: 10000000")


def add_label_argument(parser: Parser) -> None:
    parser.add_argument(
        "--label_field",
        action="append",
        dest="label_fields",
        metavar="FIELD",
        help="default: label; repeated, each field is a label that a document has or lacks",
    )


def read_options(parsed: argparse.Namespace) -> dict[str, Any]:
    names = "text_fields", "id_field", "columns", "format", "encoding", "max_document_bytes"
    return given(parsed, *names)


def given(parsed: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The flags that were given, so that each default is stated once, in its options class."""
    values = {name: getattr(parsed, name) for name in names}
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in values.items()
        if value is not None
    }
