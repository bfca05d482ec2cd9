"""Flags that several commands share, and a parser whose errors are one line."""

import argparse
import difflib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from han_model.errors import Setting, UsageError
from han_model.runtime.devices import DEVICES

# The flags whose Python keywords are spelt in another way.
_FLAGS = {"inputs": "input", "text_fields": "text_field"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self._unknown: list[str] = []

    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        flags = itertools.takewhile(lambda argument: argument != "--", args)
        names = (argument.partition("=")[0] for argument in flags if argument.startswith("--"))
        self._unknown = [name for name in names if name not in self.flags()]
        # No flag of Beam's is this like one of ours, so Beam need not be imported to ask it.
        self._refuse_misspelt(0.9, lambda name, flag: True)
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
    add("--encoding", help="default: utf-8")
    add("--max_document_bytes", type=int, metavar="N", help="default: 10000000")


def add_label_argument(parser: Parser) -> None:
    parser.add_argument("--label_field", default="label", metavar="FIELD", help="default: label")


def read_options(parsed: argparse.Namespace) -> dict[str, Any]:
    return given(parsed, "text_fields", "id_field", "format", "encoding", "max_document_bytes")


def given(parsed: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The flags that were given, so that each default is stated once, in its options class."""
    values = {name: getattr(parsed, name) for name in names}
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in values.items()
        if value is not None
    }
