"""A table's header: which row it is, and what its cells name."""

import re
from collections.abc import Sequence

import pyarrow as pa

from han_model.errors import Setting, UsageError
from pipeline.formats.fields import Path, listed, match, no_such_field
from pipeline.formats.options import ReadOptions
from pipeline.formats.records import Collector

HEADER_ROWS = 30  # room for the titles and notes that spreadsheets put above a table
# A number, or five words or more.
_DATA = re.compile(r"[-+]?[\d.,]+|(\S+\s+){4}.*", re.DOTALL)


def names_text(cells: Sequence[str], options: ReadOptions) -> bool:
    folded = {cell.casefold() for cell in cells}
    return any(name.strip().casefold() in folded for name in options.text_fields)


def repeats(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a row is the header again, as in files that were joined. One cell may be data."""
    row, header = (
        [one.strip().casefold() for one in some if one.strip()] for some in (cells, names)
    )
    return len(header) > 1 and row == header


def distinct(names: Sequence[str]) -> list[str]:
    """A name for every column: `column_3` where the third has none, `a_3` where it repeats `a`."""
    found, given = dict[str, None](), set(names)
    for number, name in enumerate(names, 1):
        if not name or name in found:
            name = f"{name or 'column'}_{number}"
            while name in given or name in found:
                name += "_"
        found[name] = None
    return list(found)


def locate(name: str, names: Sequence[str]) -> Path | None:
    key = match(name, names)
    close = [other for other in names if other.casefold() == name.strip().casefold()]
    if names.count(key or "") > 1 if key else close:
        raise UsageError(f"several columns are named {name!r}; rename all but one")
    key = key or match(name, distinct(names))
    return None if key is None else (key,)


def select(names: Sequence[str], kind: pa.DataType, out: Collector) -> list[int | None]:
    """Which column each of the collector's fields is."""
    places = {name: place for place, name in enumerate(distinct(names))}
    paths = out.select(dict.fromkeys(places, kind), lambda name: locate(name, names))
    return [None if path is None else places[path[0]] for path in paths]


def no_text_column(names: Sequence[str], options: ReadOptions) -> UsageError:
    text, cells = options.text_fields[0], list(filter(None, names))
    if options.columns:
        return UsageError(Setting("columns"), f" must name the text's column, {text!r}")
    example = ",".join(
        text if name == max(names, key=len) else f"c{number}"
        for number, name in enumerate(names, 1)
    )
    advice = "name the columns, as in ", Setting("columns", example[:100])
    if any(map(_DATA.fullmatch, cells)):
        cause = f"there is no field {text!r}, and the first row ({listed(cells)}) looks like data: "
        return UsageError(cause, *advice, "; if it is a header, pass ", Setting("text_fields"))
    missing = no_such_field(text, "text_fields", cells)
    return UsageError(*missing.args, "; if there is no header, ", *advice)
