"""One vector register as a Python object whose operators emit LLVM instructions.

Formulas written on `Register` read like scalar code and run once, at compile time.
`fastmlsp._kernels.tile.lanewise` makes them callable from kernels.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from fastmlsp._kernels.host import HAS_FMA, LANES

F32, F64 = ir.FloatType(), ir.DoubleType()
I32, I64 = ir.IntType(32), ir.IntType(64)


def vector_of(element: ir.Type) -> ir.VectorType:
    return ir.VectorType(element, LANES)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, values: list[Any]) -> ir.Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


class Register:
    """`LANES` floats, signed integers or booleans. Python numbers mix in as constants."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    @classmethod
    def filled(cls, builder: ir.IRBuilder, scalar: ir.Value) -> Register:
        """Copy a run-time scalar to every lane."""
        blank = ir.Constant(vector_of(scalar.type), ir.Undefined)
        first = builder.insert_element(blank, scalar, I32(0))
        return cls(builder, builder.shuffle_vector(first, blank, vector_of(I32)([0] * LANES)))

    @property
    def element(self) -> ir.Type:
        return self.value.type.element

    @property
    def is_float(self) -> bool:
        return not isinstance(self.element, ir.IntType)

    def constant(self, lanes: Sequence[float]) -> Register:
        """A register of this one's type with the given lanes."""
        number = float if self.is_float else int
        return self._new(self.value.type([number(lane) for lane in lanes]))

    def like(self, other: Operand) -> Register:
        return other if isinstance(other, Register) else self.constant([other] * LANES)

    def _new(self, value: ir.Value) -> Register:
        return Register(self.builder, value)

    def _binary(self, float_op: str, int_op: str, other: Operand) -> Register:
        emit = getattr(self.builder, float_op if self.is_float else int_op)
        return self._new(emit(self.value, self.like(other).value))

    def _compare(self, op: str, other: Operand) -> Register:
        emit = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self._new(emit(op, self.value, self.like(other).value))

    def __add__(self, other: Operand) -> Register:
        return self._binary("fadd", "add", other)

    def __sub__(self, other: Operand) -> Register:
        return self._binary("fsub", "sub", other)

    def __rsub__(self, other: float) -> Register:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Register:
        return self._binary("fmul", "mul", other)

    def __truediv__(self, other: Operand) -> Register:
        return self._binary("fdiv", "sdiv", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Register:
        return self._new((self.builder.fneg if self.is_float else self.builder.neg)(self.value))

    def __abs__(self) -> Register:
        return self._generic("fabs")

    def __and__(self, other: Operand) -> Register:
        return self._new(self.builder.and_(self.value, self.like(other).value))

    def __or__(self, other: Operand) -> Register:
        return self._new(self.builder.or_(self.value, self.like(other).value))

    def __lshift__(self, bits: Operand) -> Register:
        return self._new(self.builder.shl(self.value, self.like(bits).value))

    def __lt__(self, other: Operand) -> Register:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Register:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Register:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Register:
        return self._compare(">=", other)

    def equals(self, other: Operand) -> Register:
        return self._compare("==", other)

    def where(self, condition: Register, otherwise: Operand) -> Register:
        """This register where `condition` holds, `otherwise` in the other lanes."""
        other = self.like(otherwise)
        return self._new(self.builder.select(condition.value, self.value, other.value))

    def at_most(self, limit: Operand) -> Register:
        """The lesser of the two; NaN gives `limit`."""
        return self.where(self < limit, limit)

    def at_least(self, limit: Operand) -> Register:
        """The greater of the two; NaN gives `limit`."""
        return self.where(self > limit, limit)

    def mul_add(self, factor: Operand, addend: Operand) -> Register:
        """`self * factor + addend`, fused where the CPU can."""
        return self._generic("fmuladd", factor, addend)

    def product_error(self, factor: Register, product: Register) -> Register:
        """What rounding took from `product = self * factor`, exactly."""
        if HAS_FMA:
            return self._generic("fma", factor, -product)
        (a, a_rest), (b, b_rest) = self._halves(), factor._halves()
        return ((a * b - product) + a * b_rest + a_rest * b) + a_rest * b_rest

    def _halves(self) -> tuple[Register, Register]:
        """Split the significand so that products of the parts are exact (Dekker)."""
        upper = ((self.reinterpret(I64) + (1 << 26)) & -(1 << 27)).reinterpret(F64)
        return upper, self - upper

    def sqrt(self) -> Register:
        return self._generic("sqrt")

    def floor(self) -> Register:
        return self._generic("floor")

    def convert(self, element: ir.Type) -> Register:
        """The same numbers in another type; floats truncate towards zero to become integers."""
        to_float = not isinstance(element, ir.IntType)
        if self.is_float and to_float:
            emit = self.builder.fpext if element == F64 else self.builder.fptrunc
        elif self.is_float or to_float:
            emit = self.builder.sitofp if to_float else self.builder.fptosi
        else:
            emit = self.builder.sext if element.width > self.element.width else self.builder.trunc
        return self._new(emit(self.value, vector_of(element)))

    def reinterpret(self, element: ir.Type) -> Register:
        return self._new(self.builder.bitcast(self.value, vector_of(element)))

    def permute(self, lanes: Sequence[int]) -> Register:
        order = vector_of(I32)(list(lanes))
        return self._new(self.builder.shuffle_vector(self.value, self.value, order))

    def instruction(self, name: str, *operands: Any) -> Register:
        """Call the LLVM intrinsic `name` on this register and more; it returns this type."""
        values = [self.value, *(x.value if isinstance(x, Register) else x for x in operands)]
        return self._new(call_llvm(self.builder, name, self.value.type, values))

    def _generic(self, name: str, *operands: Operand) -> Register:
        suffix = f"v{LANES}{self.element.intrinsic_name}"
        return self.instruction(f"llvm.{name}.{suffix}", *map(self.like, operands))


type Operand = Register | float


# Formulas that the GPU shares call these in place of methods, which a plain float lacks.
# `fastmlsp._kernels.cuda.arithmetic` has a scalar twin of each.


def mul_add(x: Register, factor: Operand, addend: Operand) -> Register:
    return x.mul_add(factor, addend)


def where(condition: Register, x: Register, otherwise: Operand) -> Register:
    return x.where(condition, otherwise)


def at_most(x: Register, limit: Operand) -> Register:
    return x.at_most(limit)


def like(x: Register, value: float) -> Register:
    return x.like(value)
