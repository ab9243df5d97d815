"""A vector of several registers, for Numba.

Numba's loops keep their arrays in memory, and call a scalar exp. With this type a kernel value goes from
its inner product to the running sum without leaving the registers. LLVM splits the vector into whatever
the processor has.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model

Vector = Any
# Six of these vectors must fit in the registers, with a few to spare.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANE_BYTES = 256 if "+avx512f" in _FEATURES else 64
# A whole line of a panel, which is one or several of those. It fills half the registers at most.
LINE_BYTES = 256
# A link such as exp is one long chain of steps. Four registers at once keep the processor busy.
LINK_BYTES = max(LANE_BYTES, 128)
# By bits in a float: the bits in its mantissa, and the degree at which a polynomial for 2^x is within one ulp.
MANTISSA, DEGREE = {32: 23, 64: 52}, {32: 5, 64: 11}


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype, self.count = dtype, 8 * size // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, array_type: Any, lanes: Lanes, array: Any, offset: Any) -> Any:
    start = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(start, context.get_value_type(lanes).as_pointer())


def _loader(array: Any, size: int) -> Any:
    lanes = Lanes(array.dtype, size)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, lanes, *values), align=1)

    return lanes(array, types.intp), emit


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    return _loader(array, LANE_BYTES)


@intrinsic
def load_line(_: Any, array: Any, offset: Any) -> Any:
    return _loader(array, LINE_BYTES)


@intrinsic
def load_link(_: Any, array: Any, offset: Any) -> Any:
    return _loader(array, LINK_BYTES)


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, lanes, *values[:2]), align=1)

    return types.void(array, types.intp, lanes), emit


def _as_vector(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, lanes.dtype), cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, lanes.count), None))


def _define(name: Any, instruction: Any) -> None:
    """Let `name(lanes, lanes or scalar)` emit an instruction."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return instruction(builder, values[0], _as_vector(context, builder, values[1], right, left))

        return left(left, right), emit

    @overload(name)
    def choose(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, Lanes) else None


def at_least(left: Any, right: Any) -> Any:
    """The lanewise maximum, in compiled code."""


def at_most(left: Any, right: Any) -> Any:
    """The lanewise minimum, in compiled code."""


_FUSE = ("contract",)
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=_FUSE))
_define(at_least, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(at_most, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _coefficients(degree: int, first: int) -> list[float]:
    """A near-minimax polynomial on [−½, ½] for 2^x or, from term 1, for (2^x − 1)/x.

    It is the Taylor series, less its high Chebyshev terms.
    """
    taylor = np.array([math.log(2) ** (k + first) / 2**k / math.factorial(k + first) for k in range(degree + 6)])
    high = np.polynomial.chebyshev.poly2cheb(taylor)
    high[: degree + 1] = 0
    kept = (taylor - np.polynomial.chebyshev.cheb2poly(high))[: degree + 1]
    return [float(value) * 2**k for k, value in enumerate(kept)]


def _power_of_two(lanes: Any, less_one: bool) -> Any:
    """For x well inside the range of exponents: a polynomial in its fraction, and a shift by the rest."""
    bits = lanes.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, integers = context.get_value_type(lanes), ir.VectorType(ir.IntType(bits), lanes.count)

        def constant(value: float) -> Any:
            return ir.Constant(floats, [value] * lanes.count)

        def fused(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

        def shifted(value: Any) -> Any:
            shift = ir.Constant(integers, [MANTISSA[bits]] * lanes.count)
            exponent = builder.shl(builder.bitcast(rounded, integers), shift)
            return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), floats)

        # Adding this rounds to a whole number, which then stands in the low bits.
        rounder = constant(1.5 * 2.0 ** MANTISSA[bits])
        rounded = builder.fadd(values[0], rounder)
        fraction = builder.fsub(values[0], builder.fsub(rounded, rounder))
        *rest, result = map(constant, _coefficients(DEGREE[bits], int(less_one)))
        for coefficient in reversed(rest):
            result = fused(result, fraction, coefficient)
        if not less_one:
            return shifted(result)
        whole = shifted(constant(1.0))
        return fused(whole, builder.fmul(result, fraction), builder.fsub(whole, constant(1.0)))

    return lanes(lanes), emit


@intrinsic
def exp2(_: Any, lanes: Any) -> Any:
    return _power_of_two(lanes, less_one=False)


@intrinsic
def exp2m1(_: Any, lanes: Any) -> Any:
    """2^x − 1, which keeps its digits near 0."""
    return _power_of_two(lanes, less_one=True)
