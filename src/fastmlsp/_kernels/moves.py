"""Moving tiles between memory and registers.

Nothing here checks bounds: arrays are padded to whole registers by whoever allocates them.
An array argument may be None, which yields None, so optional inputs cost nothing when absent.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.register import F64, I32, I64, Register, call_llvm, vector_of
from fastmlsp._kernels.tile import ELEMENTS, Tile, intrinsic, pack

_ABSENT = types.none, lambda *_: None


def _address(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> ir.Value:
    """Point to `array[index]`, given the types and the values of that pair."""
    (array_type, index_type), (array, index) = kinds, values
    if isinstance(index_type, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, index), index_type, strict=True))
    else:
        parts = [(index, index_type)]
    indices = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, indices)


def _register_at(builder: ir.IRBuilder, first: ir.Value, register: int) -> ir.Value:
    pointer = builder.gep(first, [I64(register * LANES)])
    return builder.bitcast(pointer, vector_of(first.type.pointee).as_pointer())


@intrinsic
def load(array: Any, index: Any, like: Any) -> Any:
    """A row as wide as the tile `like`, from consecutive elements starting at `array[index]`."""
    if array is types.none:
        return _ABSENT

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> ir.Value:
        first = _address(context, builder, (array, index), values[:2])
        pointers = [_register_at(builder, first, k) for k in range(like.registers)]
        return cgutils.pack_array(builder, [builder.load(at, align=1) for at in pointers])

    return Tile(array.dtype, 1, like.registers), emit


@intrinsic
def load_first(array: Any, index: Any, count: Any) -> Any:
    """One register of doubles from `array[index]` on. Lanes past `count` are zero and not read."""

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> ir.Value:
        pointer = _register_at(builder, _address(context, builder, (array, index), values[:2]), 0)
        wanted = Register.filled(builder, builder.trunc(values[2], I32))
        mask = wanted > wanted.constant(range(LANES))
        zeros = pointer.type.pointee(None)
        operands = [pointer, I32(1), mask.value, zeros]
        name = f"llvm.masked.load.v{LANES}{zeros.type.element.intrinsic_name}"
        loaded = Register(builder, call_llvm(builder, name, zeros.type, operands))
        return pack(builder, [loaded if loaded.element == F64 else loaded.convert(F64)])

    return Tile(types.float64, 1, 1), emit


@intrinsic
def gather_pairs(table: Any, row: Any, offsets: Any) -> Any:
    """The two columns of `table`, a register each, in the rows that lie `offsets` after `row`."""
    result = types.UniTuple(Tile(table.dtype, 1, 1), 2)

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> ir.Value:
        def shuffled(a: ir.Value, b: ir.Value, lanes: list[int]) -> ir.Value:
            return builder.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(lanes))

        def joined(parts: list[ir.Value]) -> ir.Value:
            if len(parts) == 1:
                return parts[0]
            a, b = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
            return shuffled(a, b, list(range(2 * len(parts))))

        first = _address(context, builder, (table, row), values[:2])
        first = builder.bitcast(first, ir.VectorType(first.type.pointee, 2).as_pointer())
        places, pairs = builder.extract_value(values[2], 0), []
        for lane in range(LANES):  # On many CPUs single loads beat the gather instruction.
            offset = builder.zext(builder.extract_element(places, I32(lane)), I64)
            pairs.append(builder.load(builder.gep(first, [offset]), align=1))
        even, odd = joined(pairs[::2]), joined(pairs[1::2])
        lanes = [[k - k % 2 + k % 2 * LANES + side for k in range(LANES)] for side in (0, 1)]
        columns = [cgutils.pack_array(builder, [shuffled(even, odd, x)]) for x in lanes]
        return context.make_tuple(builder, result, columns)

    return result, emit


@intrinsic
def prefetch(array: Any, index: Any) -> Any:
    """Start bringing `array[index]` into the cache. The index may lie outside the array."""

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> None:
        pointer = builder.bitcast(
            _address(context, builder, (array, index), values), cgutils.voidptr_t
        )
        read, into_l2, data = I32(0), I32(2), I32(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, read, into_l2, data])

    return types.none, emit


@intrinsic
def column(array: Any, index: Any, like: Any) -> Any:
    """A column as tall as the tile `like`, from consecutive elements starting at `array[index]`."""
    if array is types.none:
        return _ABSENT

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> ir.Value:
        first = _address(context, builder, (array, index), values[:2])
        scalars = [builder.load(builder.gep(first, [I64(k)])) for k in range(like.rows)]
        return pack(builder, [Register.filled(builder, scalar) for scalar in scalars])

    return Tile(array.dtype, like.rows, 1), emit


@intrinsic
def store(array: Any, index: Any, tile: Any) -> Any:
    """Write a tile, row after row, to consecutive elements starting at `array[index]`."""
    if array is types.none:
        return _ABSENT

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> None:
        first = _address(context, builder, (array, index), values[:2])
        for k, register in enumerate(cgutils.unpack_tuple(builder, values[2])):
            builder.store(register, _register_at(builder, first, k), align=1)

    return types.none, emit


def _writing_rows(array: Any, index: Any, tile: Any, *, adds: bool) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> None:
        first = _address(context, builder, (array, index), values[:2])
        for row in range(tile.rows):
            start = builder.gep(first, [builder.mul(values[2], I64(row))])
            for k in range(tile.registers):
                pointer = _register_at(builder, start, k)
                new = tile.unpack(builder, values[3], row, k)
                if adds:
                    new += Register(builder, builder.load(pointer, align=1))
                builder.store(new.value, pointer, align=1)

    return types.none, emit


@intrinsic
def store_rows(array: Any, index: Any, stride: Any, tile: Any) -> Any:
    """Write a tile to the block at `array[index]`, whose rows are `stride` elements apart."""
    return _writing_rows(array, index, tile, adds=False)


@intrinsic
def add_to(array: Any, index: Any, stride: Any, tile: Any) -> Any:
    """Add a tile to such a block."""
    return _writing_rows(array, index, tile, adds=True)


@intrinsic
def store_transposed(array: Any, index: Any, stride: Any, square: Any) -> Any:
    """Write the columns of a `LANES` × `LANES` array as rows at `array[index]`, `stride` apart."""

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> None:
        source = context.make_array(square)(context, builder, values[3]).data
        rows = [builder.load(_register_at(builder, source, k), align=1) for k in range(LANES)]
        # Perfect shuffles of the two halves, log2(LANES) times over, make a transposition.
        weaves = [
            vector_of(I32)([half + k // 2 + k % 2 * LANES for k in range(LANES)])
            for half in (0, LANES // 2)
        ]
        for _ in range(LANES.bit_length() - 1):
            pairs = zip(rows, rows[LANES // 2 :], strict=False)
            rows = [builder.shuffle_vector(a, b, weave) for a, b in pairs for weave in weaves]
        first = _address(context, builder, (array, index), values[:2])
        for k, row in enumerate(rows):
            start = builder.gep(first, [builder.mul(values[2], I64(k))])
            builder.store(row, _register_at(builder, start, 0), align=1)

    return types.none, emit


@intrinsic
def lane_value(tile: Any, lane: Any) -> Any:
    """One element of a tile, counted row after row. It goes through memory: not for hot loops."""

    def emit(_: Any, builder: ir.IRBuilder, value: ir.Value, position: ir.Value) -> ir.Value:
        spilled = cgutils.alloca_once_value(builder, value)
        first = builder.bitcast(spilled, ELEMENTS[tile.dtype].as_pointer())
        return builder.load(builder.gep(first, [position]))

    return tile.dtype, emit
