"""Vector plumbing for the CPU kernels: a `Tile` is ROWS sequences by LANES features, in registers.

A `Column` is one number for each of those sequences. Both are generic LLVM vectors, which LLVM
lowers for whichever processor it compiles for. Arrays of int16 hold numbers between -1 and 1
in fixed point; loads and stores convert.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = llvmlite.binding.get_host_cpu_features().flatten()

# A product keeps 3 tiles in registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
ROWS, LANES = (8, 16) if "+avx512bw" in _FEATURES else (4, 8)
# x86 multiplies and adds two pairs of int16 in the time of one float. Arm gains nothing by them.
INTEGER_PRODUCTS = "+sse2" in _FEATURES
FIXED_POINT_ONE = 2**14  # the largest power of two that an int16 holds

_INT16, _INT32, _FLOAT = ir.IntType(16), ir.IntType(32), ir.FloatType()
_TILE = ir.VectorType(_FLOAT, ROWS * LANES)
_ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float's low bits
# No reassociation: a sequence's result must not depend on the row that it runs in.
_MATH = ("contract", "nnan", "nsz")


class _VectorType(types.Type):
    """Numba's name for so many floats in registers."""

    def __init__(self, name: str, count: int) -> None:
        super().__init__(name)
        self.count = count


Tile, Column = _VectorType("Tile", ROWS * LANES), _VectorType("Column", ROWS)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.count))


class _Emitter:
    """Writes the instructions of one tile operation."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.values = signature.args, arguments
        self.result = signature.return_type

    def index(self, argument: int, plus: int = 0) -> Any:
        value = self.cast(argument, types.intp)
        return self.builder.add(value, value.type(plus))

    def cast(self, argument: int, to: Any) -> Any:
        return self.context.cast(self.builder, self.values[argument], self.types[argument], to)

    def array(self, argument: int) -> Any:
        make = self.context.make_array(self.types[argument])
        return make(self.context, self.builder, self.values[argument])

    def address(self, argument: int, *indices: Any) -> Any:
        return cgutils.get_item_pointer(
            self.context,
            self.builder,
            self.types[argument],
            self.array(argument),
            indices,
            boundscheck=bool(numba.config.BOUNDSCHECK),
        )

    def shuffle(self, left: Any, right: Any, picks: Sequence[int]) -> Any:
        mask = ir.Constant(ir.VectorType(_INT32, len(picks)), list(picks))
        return self.builder.shuffle_vector(left, right, mask)

    def splat(self, scalar: Any, count: int) -> Any:
        one = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT32(0))
        return self.shuffle(one, one, [0] * count)

    def join(self, rows: list[Any]) -> Any:
        while len(rows) > 1:
            picks = range(2 * rows[0].type.count)
            rows = [self.shuffle(rows[i], rows[i + 1], picks) for i in range(0, len(rows), 2)]
        return rows[0]

    def vector(self, argument: int) -> Any:
        """A number stands for a vector of the result's kind that is full of it."""
        if isinstance(self.types[argument], _VectorType):
            return self.values[argument]
        return self.splat(self.cast(argument, types.float32), self.result.count)

    def read(self, address: Any, count: int = LANES) -> Any:
        vector = ir.VectorType(address.type.pointee, count)
        return self.builder.load(self.builder.bitcast(address, vector.as_pointer()), align=2)

    def write(self, vector: Any, address: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(address, vector.type.as_pointer()), 2)

    def read_tile(self, addresses: list[Any]) -> Any:
        tile = self.join([self.read(address) for address in addresses])
        if tile.type.element == _INT16:
            return self.scale(self.builder.sitofp(tile, _TILE), 1 / FIXED_POINT_ONE)
        return tile

    def write_tile(self, tile: Any, addresses: list[Any]) -> None:
        if addresses[0].type.pointee == _INT16:
            shifted = self.builder.fadd(
                self.scale(tile, FIXED_POINT_ONE), _TILE(_ROUNDER), flags=_MATH
            )
            bits = self.builder.bitcast(shifted, ir.VectorType(_INT32, ROWS * LANES))
            tile = self.builder.trunc(bits, ir.VectorType(_INT16, ROWS * LANES))
        for row, address in enumerate(addresses):
            self.write(self.shuffle(tile, tile, range(row * LANES, (row + 1) * LANES)), address)

    def scale(self, tile: Any, factor: float) -> Any:
        return self.builder.fmul(tile, _TILE(float(factor)), flags=_MATH)

    def adjacent_rows(self) -> list[Any]:
        """Addresses for the arguments (array, row, column)."""
        return [self.address(0, self.index(1, row), self.index(2)) for row in range(ROWS)]

    def listed_rows(self) -> list[Any]:
        """Addresses for the arguments (array, rows, at, column)."""
        rows = [self.builder.load(self.address(1, self.index(2, row))) for row in range(ROWS)]
        return [self.address(0, row, self.index(3)) for row in rows]

    def multiply_add(self, total: Any, address: Any, weights: Any) -> Any:
        """total + the number at `address` * weights. Integers go two depths at a time."""
        build = self.builder
        if total.type.element == _FLOAT:
            product = build.fmul(self.splat(build.load(address), LANES), weights, flags=_MATH)
            return build.fadd(total, product, flags=_MATH)
        pair = self.splat(build.load(build.bitcast(address, _INT32.as_pointer()), align=2), LANES)
        narrow, wide = ir.VectorType(_INT16, 2 * LANES), ir.VectorType(_INT32, 2 * LANES)
        both = build.mul(*(build.sext(build.bitcast(v, narrow), wide) for v in (pair, weights)))
        halves = (self.shuffle(both, both, range(first, 2 * LANES, 2)) for first in (0, 1))
        return build.add(total, build.add(*halves))


def _emits(signature: Any, emit: Callable[[_Emitter], Any]) -> tuple[Any, Any]:
    def generate(context: Any, *rest: Any) -> Any:
        value = emit(_Emitter(context, *rest))
        return context.get_dummy_value() if signature.return_type == types.none else value

    return signature, generate


@intrinsic
def full(_: Any, value: Any) -> Any:
    """A tile of one number."""
    return _emits(Tile(value), lambda e: e.vector(0))


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row : row + ROWS, column : column + LANES]"""
    return _emits(Tile(array, row, column), lambda e: e.read_tile(e.adjacent_rows()))


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, tile: Any) -> Any:
    """The inverse of `load`."""
    signature = types.none(array, row, column, tile)
    return _emits(signature, lambda e: e.write_tile(e.vector(3), e.adjacent_rows()))


@intrinsic
def gather(_: Any, array: Any, rows: Any, at: Any, column: Any) -> Any:
    """array[rows[at : at + ROWS], column : column + LANES]"""
    return _emits(Tile(array, rows, at, column), lambda e: e.read_tile(e.listed_rows()))


@intrinsic
def scatter(_: Any, array: Any, rows: Any, at: Any, column: Any, tile: Any) -> Any:
    """The inverse of `gather`."""
    signature = types.none(array, rows, at, column, tile)
    return _emits(signature, lambda e: e.write_tile(e.vector(4), e.listed_rows()))


@intrinsic
def prefetch(_: Any, array: Any, rows: Any, at: Any, column: Any) -> Any:
    """Start fetching what `gather` will read."""

    def emit(e: _Emitter) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(e.builder.module, kind, "llvm.prefetch.p0")
        to_read_soon_as_data = [_INT32(0), _INT32(3), _INT32(1)]
        for address in e.listed_rows():
            pointer = e.builder.bitcast(address, cgutils.voidptr_t)
            e.builder.call(function, [pointer, *to_read_soon_as_data])

    return _emits(types.none(array, rows, at, column), emit)


@intrinsic
def per_feature(_: Any, vector: Any, column: Any) -> Any:
    """vector[column : column + LANES] in every row."""
    return _emits(Tile(vector, column), lambda e: e.read_tile([e.address(0, e.index(1))] * ROWS))


@intrinsic
def per_row(_: Any, vector: Any, row: Any) -> Any:
    """vector[row : row + ROWS] in every column."""

    def emit(e: _Emitter) -> Any:
        scalars = [e.builder.load(e.address(0, e.index(1, row))) for row in range(ROWS)]
        return e.join([e.splat(scalar, LANES) for scalar in scalars])

    return _emits(Tile(vector, row), emit)


@intrinsic
def load_column(_: Any, vector: Any, row: Any) -> Any:
    """vector[row : row + ROWS]"""
    return _emits(Column(vector, row), lambda e: e.read(e.address(0, e.index(1)), ROWS))


@intrinsic
def store_column(_: Any, vector: Any, row: Any, column: Any) -> Any:
    """The inverse of `load_column`."""
    signature = types.none(vector, row, column)
    return _emits(signature, lambda e: e.write(e.vector(2), e.address(0, e.index(1))))


@intrinsic
def row_sums(_: Any, tile: Any) -> Any:
    """tile.sum(axis=1)"""

    def emit(e: _Emitter) -> Any:
        sums = e.vector(0)
        while (count := sums.type.count) > ROWS:
            halves = (e.shuffle(sums, sums, range(first, count, 2)) for first in (0, 1))
            sums = e.builder.fadd(*halves)
        return sums

    return _emits(Column(tile), emit)


@intrinsic(prefer_literal=True)
def product(
    _: Any, left: Any, row: Any, start: Any, right: Any, column: Any, gap: Any, count: Any
) -> Any:
    """`count` tiles of left[row : row + ROWS, start:] @ right, from `column` on, `gap` apart.

    An int16 `left` goes with an int32 `right` that packs the int16 weights of two depths; the
    result is then in their integer units.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None
    fixed_point, tiles = left.dtype == types.int16, range(count.literal_value)

    def emit(e: _Emitter) -> Any:
        build = e.builder
        zero = ir.VectorType(_INT32 if fixed_point else _FLOAT, LANES)(None)
        totals = [[cgutils.alloca_once_value(build, zero) for _ in range(ROWS)] for _ in tiles]
        columns = [build.add(e.index(4), build.mul(e.index(5), cgutils.intp_t(t))) for t in tiles]
        with cgutils.for_range(build, build.extract_value(e.array(3).shape, 0)) as loop:
            depth = build.add(e.index(2), build.mul(loop.index, cgutils.intp_t(1 + fixed_point)))
            weights = [e.read(e.address(3, loop.index, column)) for column in columns]
            for r in range(ROWS):
                address = e.address(0, e.index(1, r), depth)
                for t in tiles:
                    total = e.multiply_add(build.load(totals[t][r]), address, weights[t])
                    build.store(total, totals[t][r])
        joined = [e.join([build.load(total) for total in totals[t]]) for t in tiles]
        return cgutils.pack_array(
            build, [build.sitofp(tile, _TILE) if fixed_point else tile for tile in joined]
        )

    result = types.UniTuple(Tile, len(tiles))
    return _emits(result(left, row, start, right, column, gap, count), emit)


def _define(operation: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    """An operation on two vectors of one kind, or on a vector and a number."""

    def lower(*call: Any) -> Any:
        e = _Emitter(*call)
        return emit(e.builder, e.vector(0), e.vector(1))

    def result(a: Any, b: Any) -> Any:
        kinds = {kind for kind in (a, b) if isinstance(kind, _VectorType)}
        return kinds.pop() if len(kinds) == 1 else None

    type_callable(operation)(lambda _: result)
    vector, number = _VectorType, types.Number
    for operands in ((vector, vector), (vector, number), (number, vector)):
        lower_builtin(operation, *operands)(lower)


_define(operator.add, lambda build, a, b: build.fadd(a, b, flags=_MATH))
_define(operator.sub, lambda build, a, b: build.fsub(a, b, flags=_MATH))
_define(operator.mul, lambda build, a, b: build.fmul(a, b, flags=_MATH))
_define(operator.truediv, lambda build, a, b: build.fdiv(a, b, flags=_MATH))
_define(min, lambda build, a, b: build.select(build.fcmp_ordered("<", a, b, flags=_MATH), a, b))
_define(max, lambda build, a, b: build.select(build.fcmp_ordered(">", a, b, flags=_MATH), a, b))


@intrinsic
def split_power(_: Any, exponents: Any) -> Any:
    """2 ** n for the whole number n nearest each exponent, within 126 of zero; and the rest."""

    def emit(e: _Emitter) -> Any:
        build, given = e.builder, e.vector(0)
        integers = ir.VectorType(_INT32, given.type.count)
        shifted = build.fadd(given, given.type(_ROUNDER + 127))  # a float's exponent is biased
        power = build.bitcast(build.shl(build.bitcast(shifted, integers), integers(23)), given.type)
        rest = build.fsub(given, build.fsub(shifted, given.type(_ROUNDER + 127)))
        return cgutils.pack_array(build, [power, rest])

    return _emits(types.UniTuple(exponents, 2)(exponents), emit)
