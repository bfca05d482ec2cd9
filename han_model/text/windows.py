"""Vector plumbing for reading 64 bytes at once. A mask is an int64 whose bit i is about byte i.

These are generic LLVM operations, which LLVM lowers for whichever processor it compiles for.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from han_model.runtime.compiling import inlined

WINDOW = 64
NON_ASCII = bytes(range(0x80, 0x100))
_BYTE, _INT32, _INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_BYTES = ir.VectorType(_BYTE, WINDOW)


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """What lies in the array that is the first argument, from the byte that is the second."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if numba.config.BOUNDSCHECK:
        size = WINDOW if kind == _BYTES else 8
        for at in arguments[1], builder.add(arguments[1], _INT64(size - 1)):
            cgutils.do_boundscheck(context, builder, at, array.nitems)
    address = builder.gep(array.data, [arguments[1]])
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def byte_set(members: Iterable[int]) -> Any:
    """Makes `mask(text, at)`, which marks these bytes in the window that starts at `at`."""
    numbered = enumerate(sorted(set(members)))
    runs = [[m for _, m in run] for _, run in itertools.groupby(numbered, lambda p: p[1] - p[0])]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window, found = _load(context, builder, signature, arguments, _BYTES), None
        for run in runs:
            above = builder.sub(window, _BYTES([run[0]] * WINDOW))
            inside = builder.icmp_unsigned("<", above, _BYTES([len(run)] * WINDOW))
            found = inside if found is None else builder.or_(found, inside)
        return builder.bitcast(found, _INT64)

    @intrinsic
    def mask(_: Any, text: Any, at: Any) -> Any:
        return types.int64(text, types.int64), emit

    return mask


@intrinsic
def doubled(_: Any, text: Any, at: Any) -> Any:
    """Marks the bytes that are the same as the next, and so reads one byte past the window."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ahead = arguments[0], builder.add(arguments[1], _INT64(1))
        pair = (_load(context, builder, signature, one, _BYTES) for one in (arguments, ahead))
        return builder.bitcast(builder.icmp_unsigned("==", *pair), _INT64)

    return types.int64(text, types.int64), emit


@intrinsic
def eight_bytes(_: Any, text: Any, at: Any) -> Any:
    """As one number, with the first in its lowest bits."""
    return types.int64(text, types.int64), functools.partial(_load, kind=_INT64)


def _counter(count: Callable[[Any, Any], Any]) -> Any:
    @intrinsic
    def counter(_: Any, mask: Any) -> Any:
        return types.int64(types.int64), lambda _, builder, __, masks: count(builder, masks[0])

    return counter


first_bit = _counter(lambda builder, mask: builder.cttz(mask, cgutils.false_bit))  # 64 if none
bit_length = _counter(
    lambda builder, mask: builder.sub(_INT64(64), builder.ctlz(mask, cgutils.false_bit))
)


@inlined
def bits_below(count: int) -> int:
    return (1 << count) - 1 if count < WINDOW else -1


@inlined
def has_window(text: np.ndarray, at: int) -> bool:
    """Whether a window may be read here, with 16 bytes from any place in it."""
    return 0 <= at <= len(text) - WINDOW - 16


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an item into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # read, keep, data

    return types.void(array, types.int64), emit
