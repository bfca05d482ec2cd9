"""Runs a guide under docs/ from its own commands."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def commands(page):
    """The arguments of each `han` command in the page's `sh` blocks."""
    blocks = re.findall(r"^```sh\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    calls = [words for line in lines if (words := shlex.split(line, comments=True))]
    assert calls and all(words[0] == "han" for words in calls), "a guide has only han's commands"
    return [words[1:] for words in calls]


def follow(page, han, extra={}):  # noqa: B006 - it is never changed
    """Run them in the current folder, and give each one's arguments and output once it is done.

    `extra` has more flags by command, such as those that make `train` quick.
    """
    for arguments in commands(page):
        status, printed, error = han(*arguments, *extra.get(arguments[0], ()))
        assert status == 0, f"han {shlex.join(arguments)}: {error}"
        yield arguments, printed
