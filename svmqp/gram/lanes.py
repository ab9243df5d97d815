"""A vector of several registers, for Numba.

Numba's loops keep their arrays in memory, and call a scalar exp. With this type, inner products and exps
stay in the registers. LLVM splits the vector into whatever the processor has. No other file of this package
uses Numba's inner parts.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# What an intrinsic returns: its signature, and the function that emits its code.
Intrinsic = tuple[Signature, Callable[..., ir.Value]]

# Six of these vectors must fit in the registers, with a few to spare.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANE_BYTES = 256 if "+avx512f" in _FEATURES else 64
# A whole line of a panel, which is one or several of those. It fills half the registers at most.
LINE_BYTES = 256
# A link such as exp is one long chain of steps. Four registers at once keep the processor busy.
LINK_BYTES = max(LANE_BYTES, 128)
# By bits in a float: the bits in its mantissa, and the degree at which a polynomial for 2^x is within one ulp.
MANTISSA = {32: 23, 64: 52}
DEGREE = {32: 5, 64: 11}


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Float, size: int) -> None:
        self.dtype = dtype
        self.count = 8 * size // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    lanes: Lanes,
    array: ir.Value,
    offset: ir.Value,
) -> ir.Value:
    start = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(start, context.get_value_type(lanes).as_pointer())


def _loader(array: types.Array, size: int) -> Intrinsic:
    lanes = Lanes(array.dtype, size)

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        return builder.load(_address(context, builder, array, lanes, *values), align=1)

    return lanes(array, types.intp), emit


@intrinsic
def load(_: Context, array: types.Array, offset: types.Integer) -> Intrinsic:
    return _loader(array, LANE_BYTES)


@intrinsic
def load_line(_: Context, array: types.Array, offset: types.Integer) -> Intrinsic:
    return _loader(array, LINE_BYTES)


@intrinsic
def load_link(_: Context, array: types.Array, offset: types.Integer) -> Intrinsic:
    return _loader(array, LINK_BYTES)


@intrinsic
def store(_: Context, array: types.Array, offset: types.Integer, lanes: Lanes) -> Intrinsic:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        builder.store(values[2], _address(context, builder, array, lanes, *values[:2]), align=1)

    return types.void(array, types.intp, lanes), emit


def _as_vector(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, given: types.Type, lanes: Lanes
) -> ir.Value:
    if isinstance(given, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, lanes.dtype), cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, lanes.count), None))


def _define(name: Callable[..., object], instruction: Callable[..., ir.Value]) -> None:
    """Let `name(lanes, lanes or scalar)` emit an instruction."""

    @type_callable(name)
    def result_type(_: Context) -> Callable[..., Lanes | None]:
        return lambda left, right: left if isinstance(left, Lanes) else None

    @lower_builtin(name, Lanes, types.Any)
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        lanes, other = signature.args
        return instruction(builder, values[0], _as_vector(context, builder, values[1], other, lanes))


def at_least(left: Lanes, right: float) -> Lanes:
    """The lanewise maximum, in compiled code."""
    raise NotImplementedError


def at_most(left: Lanes, right: float) -> Lanes:
    """The lanewise minimum, in compiled code."""
    raise NotImplementedError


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


def _power_of_two(lanes: Lanes, less_one: bool) -> Intrinsic:
    """For x well inside the range of exponents: a polynomial in its fraction, and a shift by the rest.

    Only the polynomial errs. In float64 it is within 1.2u of its function, and Horner's rule adds at most
    u·Σ(2k + 1)|cₖxᵏ|: 2.4u for 2^x ≥ 0.7, and 1.2u for (2^x − 1)/x ≥ 0.58. So for x ≤ 0 both results are within 7u of
    their size, and tanh, which is made from the second, within 20u.
    """
    bits = lanes.dtype.bitwidth

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        floats = context.get_value_type(lanes)
        integers = ir.VectorType(ir.IntType(bits), lanes.count)

        def constant(value: float) -> ir.Value:
            return ir.Constant(floats, [value] * lanes.count)

        def fused(a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
            return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

        def shifted(value: ir.Value) -> ir.Value:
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
def exp2(_: Context, lanes: Lanes) -> Intrinsic:
    return _power_of_two(lanes, less_one=False)


@intrinsic
def exp2m1(_: Context, lanes: Lanes) -> Intrinsic:
    """2^x − 1, which keeps its digits near 0."""
    return _power_of_two(lanes, less_one=True)
