"""Writing to a terminal."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from han_model.errors import UsageError

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """One line in which control characters, escape codes among them, are shown and not obeyed."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def print_table(rows: list[dict[str, Any]]) -> None:
    """Records under their keys, after a blank line."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if not rows:
        return
    table = Table(box=None)
    for name, value in rows[0].items():
        table.add_column(
            name, justify="left" if isinstance(value, str) else "right", overflow="fold"
        )
    styles = {str: "", int: ",", float: ".3f"}
    for row in rows:
        table.add_row(
            *(Text(escape_controls(format(cell, styles[type(cell)]))) for cell in row.values())
        )
    Console().print("", table)


def write_page(path: str, page: str) -> None:
    """Write the page wherever the path leads, and say so."""
    from pipeline.storage import write_bytes

    try:
        write_bytes(path, page.encode())
    except OSError as error:
        raise UsageError(f"cannot write to {path} ({error}): give another --html") from error
    print(escape_controls(f"Wrote {path}"))


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Gives `show(share done, caption)`. It draws on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, caption: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda done, caption: bar.update(task, completed=done, description=caption)
