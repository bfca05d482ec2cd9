"""Why a record is left out, and the row that says so."""

import enum

import pyarrow as pa

REJECT_SCHEMA = pa.schema(
    [
        ("source", pa.string()),
        ("position", pa.int64()),
        *[(name, pa.string()) for name in ["id", "reason", "detail", "raw"]],
    ]
)
RAW_CHARACTERS = 1000  # of a rejected record: enough to recognise it by

BAD_BYTES = "bytes that do not decode; if the file has another encoding, name it"


class Reason(enum.StrEnum):
    BAD_JSON = "bad_json"
    BAD_ROW = "bad_row"
    BAD_ENCODING = "bad_encoding"
    EMPTY_TEXT = "empty_text"
    WRONG_TYPE = "wrong_type"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    DAMAGED_FILE = "damaged_file"
