"""Tiles: small matrices that live in vector registers and broadcast like NumPy arrays.

A tile has `rows` rows of `registers` registers, each of `LANES` lanes. `load` reads a row,
`column` reads a column whose registers each repeat one value, and a `lanewise` formula of the two
gives their outer combination. Shapes are compile-time constants.

Nothing here checks bounds: arrays are padded to whole registers by whoever allocates them.
An array argument may be None, which yields None, so optional inputs cost nothing when absent.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import signature

from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.register import F32, F64, I32, I64, Register, call_llvm, vector_of

_ELEMENTS = {
    types.float64: F64,
    types.float32: F32,
    types.int64: I64,
    types.int32: I32,
    types.boolean: ir.IntType(1),
}


class Tile(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Type, rows: int, registers: int) -> None:
        self.dtype, self.rows, self.registers = dtype, rows, registers
        super().__init__(f"Tile({dtype}, {rows}, {registers})")

    @property
    def llvm_type(self) -> ir.Type:
        return ir.ArrayType(vector_of(_ELEMENTS[self.dtype]), self.rows * self.registers)

    def unpack(self, builder: ir.IRBuilder, tile: ir.Value, row: int, register: int) -> Register:
        """One register; an axis of length one repeats."""
        position = row % self.rows * self.registers + register % self.registers
        return Register(builder, builder.extract_value(tile, position))


@extending.register_model(Tile)
class _TileModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, tile.llvm_type)


def _pack(builder: ir.IRBuilder, registers: Sequence[Register]) -> ir.Value:
    return cgutils.pack_array(builder, [register.value for register in registers])


def _intrinsic(typer: Callable[..., Any]) -> Any:
    """Define an intrinsic by a function from argument types to `(result type, emitter)`.

    The emitter receives the context, the builder and the arguments' values. Returning None
    instead declines the types, upon which Numba tries again with constants as literals.
    """

    def definition(_: Any, *argument_types: Any) -> Any:
        typed = typer(*argument_types)
        if typed is None:
            return None
        result, emit = typed

        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
            value = emit(context, builder, *values)
            return context.get_dummy_value() if value is None else value

        return signature(result, *argument_types), generate

    functools.update_wrapper(definition, typer)
    parameters = inspect.signature(typer).parameters.values()
    leading = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    definition.__signature__ = inspect.Signature([leading, *parameters])  # type: ignore[attr-defined]
    return extending.intrinsic(prefer_literal=True)(definition)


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


def _are_literal(*counts: types.Type) -> bool:
    return all(isinstance(count, types.IntegerLiteral) for count in counts)


@_intrinsic
def full(value: Any, rows: Any, registers: Any) -> Any:
    """A tile of the given shape with `value` in every lane."""
    if not _are_literal(rows, registers):
        return None
    tile = Tile(types.unliteral(value), rows.literal_value, registers.literal_value)

    def emit(_: Any, builder: ir.IRBuilder, scalar: ir.Value, *shape: Any) -> ir.Value:
        return _pack(builder, [Register.filled(builder, scalar)] * (tile.rows * tile.registers))

    return tile, emit


@_intrinsic
def zeros_for(registers: Any) -> Any:
    """A row of zeros with one register for each item of a tuple, which lets Python choose."""
    tile = Tile(types.float64, 1, len(registers))
    return tile, lambda *_: tile.llvm_type(None)


@_intrinsic
def bit_mask(tile: Any) -> Any:
    """A row of booleans as an integer, lane 0 lowest."""

    def emit(_: Any, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        mask = I64(0)
        for k, register in enumerate(cgutils.unpack_tuple(builder, value)):
            bits = builder.zext(builder.bitcast(register, ir.IntType(LANES)), I64)
            mask = builder.or_(mask, builder.shl(bits, I64(k * LANES)))
        return mask

    return types.int64, emit


@_intrinsic
def trailing_zeros(bits: Any) -> Any:
    return types.int64, lambda _, builder, value: builder.cttz(value, cgutils.false_bit)


@_intrinsic
def lane_numbers(like: Any) -> Any:
    """The row 0, 1, 2, ... as wide as the tile `like`."""

    def emit(_: Any, builder: ir.IRBuilder, __: ir.Value) -> ir.Value:
        lanes = [list(range(k * LANES, (k + 1) * LANES)) for k in range(like.registers)]
        return cgutils.pack_array(builder, [vector_of(I64)(numbers) for numbers in lanes])

    return Tile(types.int64, 1, like.registers), emit


@_intrinsic
def load(array: Any, index: Any, like: Any) -> Any:
    """A row as wide as the tile `like`, from consecutive elements starting at `array[index]`."""
    if array is types.none:
        return _ABSENT

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> ir.Value:
        first = _address(context, builder, (array, index), values[:2])
        pointers = [_register_at(builder, first, k) for k in range(like.registers)]
        return cgutils.pack_array(builder, [builder.load(at, align=1) for at in pointers])

    return Tile(array.dtype, 1, like.registers), emit


@_intrinsic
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
        return _pack(builder, [loaded if loaded.element == F64 else loaded.convert(F64)])

    return Tile(types.float64, 1, 1), emit


@_intrinsic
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


@_intrinsic
def prefetch(array: Any, index: Any) -> Any:
    """Start bringing `array[index]` into the cache. The index may lie outside the array."""

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> None:
        pointer = builder.bitcast(
            _address(context, builder, (array, index), values), cgutils.voidptr_t
        )
        read, into_l2, data = I32(0), I32(2), I32(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, read, into_l2, data])

    return types.none, emit


@_intrinsic
def column(array: Any, index: Any, like: Any) -> Any:
    """A column as tall as the tile `like`, from consecutive elements starting at `array[index]`."""
    if array is types.none:
        return _ABSENT

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> ir.Value:
        first = _address(context, builder, (array, index), values[:2])
        scalars = [builder.load(builder.gep(first, [I64(k)])) for k in range(like.rows)]
        return _pack(builder, [Register.filled(builder, scalar) for scalar in scalars])

    return Tile(array.dtype, like.rows, 1), emit


@_intrinsic
def store(array: Any, index: Any, tile: Any) -> Any:
    """Write a tile, row after row, to consecutive elements starting at `array[index]`."""
    if array is types.none:
        return _ABSENT

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> None:
        first = _address(context, builder, (array, index), values[:2])
        for k, register in enumerate(cgutils.unpack_tuple(builder, values[2])):
            builder.store(register, _register_at(builder, first, k), align=1)

    return types.none, emit


@_intrinsic
def add_to(array: Any, index: Any, stride: Any, tile: Any) -> Any:
    """Add a tile to the block at `array[index]`, whose rows are `stride` elements apart."""

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> None:
        first = _address(context, builder, (array, index), values[:2])
        for row in range(tile.rows):
            start = builder.gep(first, [builder.mul(values[2], I64(row))])
            for k in range(tile.registers):
                pointer = _register_at(builder, start, k)
                old = Register(builder, builder.load(pointer, align=1))
                builder.store(
                    (old + tile.unpack(builder, values[3], row, k)).value, pointer, align=1
                )

    return types.none, emit


@_intrinsic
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


@_intrinsic
def lane_value(tile: Any, lane: Any) -> Any:
    """One element of a tile, counted row after row. It goes through memory: not for hot loops."""

    def emit(_: Any, builder: ir.IRBuilder, value: ir.Value, position: ir.Value) -> ir.Value:
        spilled = cgutils.alloca_once_value(builder, value)
        first = builder.bitcast(spilled, _ELEMENTS[tile.dtype].as_pointer())
        return builder.load(builder.gep(first, [position]))

    return tile.dtype, emit


def _row_reduction(combine: Callable[[Register, Register], Register], doc: str) -> Any:
    def reduce_rows(tile: Any) -> Any:
        result = types.UniTuple(tile.dtype, tile.rows)

        def emit(context: Any, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
            scalars = []
            for row in range(tile.rows):
                parts = (tile.unpack(builder, value, row, k) for k in range(tile.registers))
                reduced = functools.reduce(combine, parts)
                for step in (LANES >> k for k in range(1, LANES.bit_length())):
                    reduced = combine(reduced, reduced.permute([k ^ step for k in range(LANES)]))
                scalars.append(builder.extract_element(reduced.value, I32(0)))
            return context.make_tuple(builder, result, scalars)

        return result, emit

    reduce_rows.__doc__ = doc
    return _intrinsic(reduce_rows)


row_sums = _row_reduction(operator.add, "The sum of each row, as a tuple.")
row_minima = _row_reduction(Register.at_most, "The least value of each row, as a tuple.")
row_maxima = _row_reduction(Register.at_least, "The greatest value of each row, as a tuple.")


def _broadcast(formula: Callable[..., Any], kinds: Sequence[types.Type]) -> Any:
    """Type `formula` on tiles, scalars, None and named tuples, which it sees as their class."""
    tiles = [kind for kind in kinds if isinstance(kind, Tile)]
    rows = max(tile.rows for tile in tiles)
    registers = max(tile.registers for tile in tiles)

    def apply(builder: ir.IRBuilder, values: Any, row: int, register: int) -> Any:
        def operand(kind: types.Type, value: ir.Value) -> Any:
            if isinstance(kind, Tile):
                return kind.unpack(builder, value, row, register)
            if isinstance(kind, types.Number):
                return Register.filled(builder, value)
            return getattr(kind, "instance_class", None)

        return formula(*map(operand, kinds, values))

    def placeholder(kind: types.Type) -> ir.Value:
        if isinstance(kind, Tile):
            return ir.Constant(kind.llvm_type, ir.Undefined)
        return ir.Constant(_ELEMENTS.get(types.unliteral(kind), I64), ir.Undefined)

    # A dry run into a scratch function tells the result's type.
    scratch = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "scratch")
    trial = apply(ir.IRBuilder(scratch.append_basic_block()), list(map(placeholder, kinds)), 0, 0)
    dtypes = {element: dtype for dtype, element in _ELEMENTS.items()}
    several = isinstance(trial, tuple)
    outputs = [Tile(dtypes[x.element], rows, registers) for x in (trial if several else [trial])]
    result = types.BaseTuple.from_types(outputs) if several else outputs[0]

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> ir.Value:
        cells = [apply(builder, values, i, k) for i in range(rows) for k in range(registers)]
        if not several:
            return _pack(builder, cells)
        packed = [_pack(builder, output) for output in zip(*cells, strict=True)]
        return context.make_tuple(builder, result, packed)

    return result, emit


def lanewise(formula: Callable[..., Any]) -> Any:
    """Let kernels apply a function of `Register`s to whole tiles."""
    return _intrinsic(functools.wraps(formula)(lambda *kinds: _broadcast(formula, kinds)))


def _define_operator(plain: Callable[..., Any], in_place: Callable[..., Any]) -> None:
    def typer(_: Any) -> Callable[..., Any]:
        def result(left: types.Type, right: types.Type) -> Any:
            involved = isinstance(left, Tile) or isinstance(right, Tile)
            return _broadcast(plain, (left, right))[0] if involved else None

        return result

    def generate(context: Any, builder: ir.IRBuilder, typed: Any, values: Any) -> ir.Value:
        return _broadcast(plain, typed.args)[1](context, builder, *values)

    for function in (plain, in_place):
        extending.type_callable(function)(typer)
        for operands in ((Tile, Tile), (Tile, types.Number), (types.Number, Tile)):
            extending.lower_builtin(function, *operands)(generate)


_define_operator(operator.add, operator.iadd)
_define_operator(operator.sub, operator.isub)
_define_operator(operator.mul, operator.imul)


@lanewise
def mul_add(left: Register, right: Register, addend: Register) -> Register:
    return left.mul_add(right, addend)


@lanewise
def minimum(value: Register, limit: Register) -> Register:
    return value.at_most(limit)


@lanewise
def maximum(value: Register, limit: Register) -> Register:
    return value.at_least(limit)


@lanewise
def is_at_most(value: Register, limit: Register) -> Register:
    """Whether `value <= limit`."""
    return value <= limit
