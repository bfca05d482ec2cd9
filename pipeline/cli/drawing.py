"""The paper's figure in a terminal."""

import math
import os
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from han_model.display.figure import Figure, Line, percent
from han_model.display.words import describe_word
from pipeline.cli.terminal import escape_controls

# Fixed colours that grow in weight on a dark theme as on a light one, where pale paper would glare.
_SHADES = ["", "color(136)", "bold color(136)"]
_SHADES += [f"color(16) on color({paper})" for paper in (186, 185, 220)]
_FOR, _AGAINST = "color(33)", "color(166)"


def print_figures(figures: Sequence[Figure]) -> None:
    # Rich would keep bold text under NO_COLOR.
    console = Console(color_system=None if os.environ.get("NO_COLOR") else "auto")
    for number, figure in enumerate(figures):
        if number:
            console.print()
        console.print(_heading(figure))
        if figure.words:
            console.print(_words(figure))
        if figure.lines:
            console.print(_sentences(figure, console))


def _heading(figure: Figure) -> Text:
    heading = Text("" if figure.name is None else escape_controls(f"{figure.name}: "))
    heading.append(escape_controls(figure.verdict), "bold")
    if figure.confidence is None:
        return heading.append(" (the text has no words)")
    of = "" if figure.likeliest == figure.favoured else f"of {figure.likeliest} "
    heading.append(escape_controls(f", {percent(figure.confidence)} confident {of}"))
    return heading.append(
        escape_controls(f"(+ for {figure.favoured}, - for {figure.opposed})"), "dim"
    )


def _words(figure: Figure) -> Text:
    words = (
        Text(escape_controls(describe_word(text, term)), _AGAINST if (term or 0) < 0 else _FOR)
        for text, _, term in figure.words
    )
    return Text("Decisive words: ") + Text(", ").join(words)


def _sentences(figure: Figure, console: Console) -> Table:
    reach = max(2, min(console.width // 14, 10))
    plain = console.color_system is None or console.options.ascii_only
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for line in figure.lines:
        text = Text.assemble(
            *((escape_controls(text), _SHADES[shade]) for text, shade, _ in line.pieces)
        )
        for rank in line.ranks:
            text.append(escape_controls(f" [{rank}]"), f"bold {_FOR}")
        colour = _AGAINST if line.bar < 0 else _FOR
        term = Text(f"{line.contribution:+.2f}", colour)
        table.add_row(Text(_bar(line, reach, plain), colour), term, text)
    return table


def _bar(line: Line, reach: int, plain: bool) -> str:
    """Against goes to the left of the axis, and for to the right."""
    halves = math.floor(2 * reach * abs(line.bar) + 0.5)
    whole, half = divmod(halves, 2)
    if line.bar < 0:
        left, right = "-" * whole if plain else "▐" * half + "█" * whole, ""
    else:
        left, right = "", "+" * whole if plain else "█" * whole + "▌" * half
    return f"{left:>{reach}}{'|' if plain else '│'}{right:<{reach}}"
