"""Errors that name the setting to change, without knowing how the caller spells it."""

from typing import NamedTuple


class Setting(NamedTuple):
    """A Python keyword, and perhaps a value for it. The command line shows it as a flag."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class UsageError(ValueError):
    """A wrong call. Its arguments, text and `Setting`s, join into a line: the cause and the fix."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))
