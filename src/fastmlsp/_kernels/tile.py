"""Tiles: small matrices that live in vector registers and broadcast like NumPy arrays.

A tile has `rows` rows of `registers` registers, each of `LANES` lanes. `moves.load` reads a row,
`moves.column` reads a column whose registers each repeat one value, and a `lanewise` formula of
the two gives their outer combination. Shapes are compile-time constants.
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
from fastmlsp._kernels.register import F32, F64, I32, I64, Register, vector_of

ELEMENTS = {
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
        return ir.ArrayType(vector_of(ELEMENTS[self.dtype]), self.rows * self.registers)

    def unpack(self, builder: ir.IRBuilder, tile: ir.Value, row: int, register: int) -> Register:
        """One register; an axis of length one repeats."""
        position = row % self.rows * self.registers + register % self.registers
        return Register(builder, builder.extract_value(tile, position))


@extending.register_model(Tile)
class _TileModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, tile.llvm_type)


def pack(builder: ir.IRBuilder, registers: Sequence[Register]) -> ir.Value:
    return cgutils.pack_array(builder, [register.value for register in registers])


def intrinsic(typer: Callable[..., Any]) -> Any:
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


def _are_literal(*counts: types.Type) -> bool:
    return all(isinstance(count, types.IntegerLiteral) for count in counts)


@intrinsic
def full(value: Any, rows: Any, registers: Any) -> Any:
    """A tile of the given shape with `value` in every lane."""
    if not _are_literal(rows, registers):
        return None
    tile = Tile(types.unliteral(value), rows.literal_value, registers.literal_value)

    def emit(_: Any, builder: ir.IRBuilder, scalar: ir.Value, *shape: Any) -> ir.Value:
        return pack(builder, [Register.filled(builder, scalar)] * (tile.rows * tile.registers))

    return tile, emit


@intrinsic
def zeros_for(registers: Any) -> Any:
    """A row of zeros with one register for each item of a tuple, which lets Python choose."""
    tile = Tile(types.float64, 1, len(registers))
    return tile, lambda *_: tile.llvm_type(None)


@intrinsic
def bit_mask(tile: Any) -> Any:
    """A row of booleans as an integer, lane 0 lowest."""

    def emit(_: Any, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        mask = I64(0)
        for k, register in enumerate(cgutils.unpack_tuple(builder, value)):
            bits = builder.zext(builder.bitcast(register, ir.IntType(LANES)), I64)
            mask = builder.or_(mask, builder.shl(bits, I64(k * LANES)))
        return mask

    return types.int64, emit


@intrinsic
def trailing_zeros(bits: Any) -> Any:
    return types.int64, lambda _, builder, value: builder.cttz(value, cgutils.false_bit)


@intrinsic
def lane_numbers(like: Any) -> Any:
    """The row 0, 1, 2, ... as wide as the tile `like`."""

    def emit(_: Any, builder: ir.IRBuilder, __: ir.Value) -> ir.Value:
        lanes = [list(range(k * LANES, (k + 1) * LANES)) for k in range(like.registers)]
        return cgutils.pack_array(builder, [vector_of(I64)(numbers) for numbers in lanes])

    return Tile(types.int64, 1, like.registers), emit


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
    return intrinsic(reduce_rows)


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

        return formula(*map(operand, kinds, values, strict=True))

    def placeholder(kind: types.Type) -> ir.Value:
        if isinstance(kind, Tile):
            return ir.Constant(kind.llvm_type, ir.Undefined)
        return ir.Constant(ELEMENTS.get(types.unliteral(kind), I64), ir.Undefined)

    # A dry run into a scratch function tells the result's type.
    scratch = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "scratch")
    trial = apply(ir.IRBuilder(scratch.append_basic_block()), list(map(placeholder, kinds)), 0, 0)
    dtypes = {element: dtype for dtype, element in ELEMENTS.items()}
    several = isinstance(trial, tuple)
    outputs = [Tile(dtypes[x.element], rows, registers) for x in (trial if several else [trial])]
    result = types.BaseTuple.from_types(outputs) if several else outputs[0]

    def emit(context: Any, builder: ir.IRBuilder, *values: Any) -> ir.Value:
        cells = [apply(builder, values, i, k) for i in range(rows) for k in range(registers)]
        if not several:
            return pack(builder, cells)
        packed = [pack(builder, output) for output in zip(*cells, strict=True)]
        return context.make_tuple(builder, result, packed)

    return result, emit


def lanewise(formula: Callable[..., Any]) -> Any:
    """Let kernels apply a function of `Register`s to whole tiles."""
    return intrinsic(functools.wraps(formula)(lambda *kinds: _broadcast(formula, kinds)))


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


@lanewise
def as_doubles(numbers: Register) -> Register:
    return numbers.convert(F64)
