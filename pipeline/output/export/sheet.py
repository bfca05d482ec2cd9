"""What a review sheet's writer and its reader agree on."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from han_model.errors import UsageError
from pipeline.formats import Piece, ReadOptions, layout, read_pieces
from pipeline.formats.fields import match
from pipeline.formats.reader import UNREADABLE, sample_file
from pipeline.storage import open_file, state_of
from pipeline.storage.store import Present, StoreFault

# The guess is not called `label`, so that no reader can take it for one.
PREDICTED, CORRECT, RUNNER_UP = "predicted_label", "correct_label", "runner_up"
SEVERAL = "; "  # between the labels in a cell

# A spreadsheet runs a cell that starts so, unless it is a plain number. Apostrophes that are there
# already are counted in, so that taking one off gives the text back.
_FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?\d+(\.\d+)?([eE][-+]?\d+)?$"


def sheet_options(options: ReadOptions = ReadOptions()) -> ReadOptions:  # noqa: B008 - it is frozen
    """A sheet has its own columns and format, whatever those of the other inputs are."""
    return ReadOptions(
        keep=(f"{CORRECT}:string",),
        encoding=options.encoding,
        max_document_bytes=options.max_document_bytes,
    )


def is_sheet(piece: Piece, options: ReadOptions, label_fields: Collection[str] = ()) -> bool:
    """A file with the call's own label field, and no guess, only happens to use a sheet's name."""
    how = layout(piece.source, options := sheet_options(options))
    if not how or how.format in ("text", "lines"):
        return False
    try:
        sample = sample_file(piece, open_file, options, ["text", CORRECT])
    except StoreFault:
        raise
    except (UsageError, *UNREADABLE):  # whoever reads it will say what is wrong
        return False
    fields = sample.fields if sample else []

    def has(*names: str) -> bool:
        return any(match(name, fields) for name in names)

    return has("text") and has(CORRECT) and (has(PREDICTED, RUNNER_UP) or not has(*label_fields))


def filled_rows(path: str) -> int:
    """The corrections that would be lost with this file."""
    if not isinstance(state := state_of(path), Present):
        return 0
    piece, options = Piece(path, state.size, gzip_encoded=state.gzip_encoded), sheet_options()
    if not is_sheet(piece, options):
        return 0
    batches = read_pieces([piece], open_file, options, pa.schema({CORRECT: pa.string()}))
    cells = (cell for records in batches for cell in records.kept[CORRECT].to_pylist())
    return sum(bool(cell and cell.strip()) for cell in cells)


def escape(text: pa.Array) -> pa.Array:
    """An apostrophe before whatever a spreadsheet would run."""
    runs = pc.match_substring_regex(text, f"^{_FORMULA}")
    return _with_apostrophe(text, pc.and_not(runs, pc.match_substring_regex(text, _NUMBER)))


def shield(text: pa.Array) -> pa.Array:
    """For a sheet that needs no escapes: one more apostrophe only where `unescape` takes one."""
    return _with_apostrophe(text, pc.match_substring_regex(text, f"^'{_FORMULA}"))


def unescape(text: pa.Array) -> pa.Array:
    """For any format, since a person may have saved the CSV as a workbook."""
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")


def _with_apostrophe(text: pa.Array, rows: pa.Array) -> pa.Array:
    if not rows.true_count:
        return text
    return pc.if_else(rows, pc.binary_join_element_wise("'", text, ""), text)
