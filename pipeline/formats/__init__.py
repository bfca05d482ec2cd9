"""Files in, Arrow batches out: every record becomes one document or one reject."""

from pipeline.formats.options import FORMATS, Layout, Opener, Piece, ReadOptions, layout
from pipeline.formats.reader import check_input, read_pieces
from pipeline.formats.records import Records
from pipeline.formats.rejects import REJECT_SCHEMA, Reason

__all__ = [
    "FORMATS",
    "REJECT_SCHEMA",
    "Layout",
    "Opener",
    "Piece",
    "ReadOptions",
    "Reason",
    "Records",
    "check_input",
    "layout",
    "read_pieces",
]
