"""Arrow values as text and as JSON, a column at a time, with every digit that they have."""

import base64
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
# The last three are legal in JSON, but end a line for some readers of JSON Lines.
_RARE_ESCAPES = r"[\x00-\x1f\x{85}\x{2028}\x{2029}]"


def as_text(values: pa.Array) -> pa.Array:
    """What a cell shows: JSON for what is nested, and base64 for bytes. Nulls stay null."""
    values = _plain(values)
    kind = values.type
    if types.is_nested(kind):
        return pc.if_else(values.is_valid(), as_json(values), None)
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        encoded = [one and base64.b64encode(one) for one in values.to_pylist()]
        return pa.array(encoded, pa.string())
    text = values.cast(pa.string())
    if types.is_floating(kind):  # so that a reader takes them for floats again
        return pc.if_else(pc.match_substring_regex(text, r"^-?\d+$"), joined(text, ".0"), text)
    if types.is_duration(kind):
        return joined(text, f" {kind.unit}")
    return text


def as_json(values: pa.Array) -> pa.Array:
    values = _plain(values)
    kind = values.type
    if types.is_struct(kind):
        pieces: list[str | pa.Array] = []
        for field, column in zip(kind, values.flatten(), strict=True):
            key = json.dumps(field.name, ensure_ascii=False)
            pieces += [f"{',' if pieces else '{'}{key}:", as_json(column)]
        text = pc.if_else(values.is_valid(), joined(*pieces, "}") if pieces else "{}", None)
    elif types.is_map(kind):
        entries = values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        keys, items = entries.flatten().flatten()
        text = _enclosed("{", entries, joined(_quoted(as_text(keys)), ":", as_json(items)), "}")
    elif types.is_nested(kind):
        text = _enclosed("[", values, as_json(values.flatten()), "]")
    elif types.is_floating(kind):  # JSON has no NaN and no infinity
        text = pc.if_else(pc.is_finite(values.cast(pa.float64())), as_text(values), None)
    elif types.is_integer(kind) or types.is_decimal(kind) or types.is_boolean(kind):
        text = as_text(values)
    elif types.is_timestamp(kind):
        text = pc.replace_substring(as_text(values), " ", "T")
        text = _quoted(pc.replace_substring_regex(text, r"([-+]\d\d)(\d\d)$", r"\1:\2"))  # RFC 3339
    else:
        text = _quoted(as_text(values))
    return text.fill_null("null")


def joined(*pieces: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def _plain(values: pa.Array) -> pa.Array:
    if isinstance(values.type, pa.UuidType):
        return pa.array([one and str(one) for one in values.to_pylist()], pa.string())
    if isinstance(values, pa.ExtensionArray):
        return values.storage
    return values.dictionary_decode() if types.is_dictionary(values.type) else values


def _enclosed(opening: str, lists: pa.Array, items: pa.Array, closing: str) -> pa.Array:
    offsets = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
    regrouped = pa.ListArray.from_arrays(offsets.astype(np.int32), items, mask=lists.is_null())
    return joined(opening, pc.binary_join(regrouped, ","), closing)


def _quoted(text: pa.Array) -> pa.Array:
    escaped = text
    for character, escape in _ESCAPES.items():
        escaped = pc.replace_substring(escaped, character, escape)
    escaped = joined('"', escaped, '"')
    if (rare := pc.match_substring_regex(escaped, _RARE_ESCAPES).fill_null(False)).true_count:
        slow = pa.array(map(json.dumps, text.filter(rare).to_pylist()), pa.string())
        return pc.replace_with_mask(escaped, rare, slow)
    return escaped
