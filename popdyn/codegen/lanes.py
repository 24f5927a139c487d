"""SIMD arithmetic for kernels: a number type with a value for each of several cells, or lanes.

A workspace is an array of rows by `LANES`. `load` and `store` move a row, and arithmetic on rows
becomes vector instructions by construction, so nothing rests on the auto-vectoriser.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from popdyn.arrays import Floats
from popdyn.codegen.compiling import INLINE_OPTIONS

LANES = 8
Workspace = Floats  # rows by LANES
LaneSet = int  # a bit for each lane
Row = Any  # a value for each lane; the type exists only in compiled code

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


def workspace(rows: int) -> Workspace:
    """Zeroed rows, each within one cache line."""
    spare = np.zeros((rows + 1) * LANES)
    skip = -spare.ctypes.data % (8 * LANES) // 8
    return spare[skip : skip + rows * LANES].reshape(rows, LANES)


class _Lanes(types.Type):
    pass


_lanes = ROW = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A row as it is, or a number in every lane."""
    if kind == _lanes:
        return value
    return _repeated(builder, context.cast(builder, value, kind, types.float64))


def _repeated(builder: Any, number: Any) -> Any:
    one = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, LANES)([0] * LANES))


def _row(context: Any, builder: Any, signature: Any, arguments: Any, at: int = 1) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[at], signature.args[at], types.int64)
    start = builder.gep(data, [builder.mul(row, row.type(LANES))])
    return builder.bitcast(start, _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, work: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, signature, arguments), align=8)

    return _lanes(work, types.int64), emit


@intrinsic
def store(typing: Any, work: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _spread(context, builder, arguments[2], signature.args[2])
        builder.store(vector, _row(context, builder, signature, arguments), align=8)

    return types.void(work, types.int64, types.unliteral(value)), emit


@intrinsic
def call(typing: Any, work: Any, address: Any, source: Any, target: Any) -> Any:
    """Run a generated function on the workspace, with two of its rows as further arguments."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows = [_row(context, builder, signature, arguments, at) for at in (2, 3)]
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        kind = ir.FunctionType(ir.VoidType(), [data.type, rows[0].type, rows[1].type])
        builder.call(builder.inttoptr(arguments[1], kind.as_pointer()), [data, *rows])

    return types.void(work, types.int64, types.int64, types.int64), emit


def _emitter(operation: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return operation(builder, *(_spread(context, builder, *pair) for pair in pairs))

    return emit


def _unary(name: str) -> Any:
    def operation(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = builder.module.declare_intrinsic(f"llvm.{name}.v{LANES}f64", (), kind)
        return builder.call(function, [value])

    return intrinsic(lambda typing, a: (_lanes(a), _emitter(operation)))


def _binary(operation: Callable[..., Any]) -> Any:
    def typed(typing: Any, a: Any, b: Any) -> Any:
        return _lanes(types.unliteral(a), types.unliteral(b)), _emitter(operation)

    return intrinsic(typed)


@intrinsic
def where(typing: Any, test: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where the first argument is above zero, and `b` in the others."""

    def operation(builder: Any, test: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", test, _VECTOR([0.0] * LANES)), a, b)

    return _lanes(test, types.unliteral(a), types.unliteral(b)), _emitter(operation)


@intrinsic
def positive(typing: Any, row: Any) -> Any:
    """The set of lanes in which a row is above zero."""

    def operation(builder: Any, row: Any) -> Any:
        truth = builder.fcmp_ordered(">", row, _VECTOR([0.0] * LANES))
        return builder.zext(builder.bitcast(truth, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(row), _emitter(operation)


@intrinsic
def marked(typing: Any, lanes: Any) -> Any:
    """A row that is 1 in a set of lanes, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = builder.and_(_repeated(builder, arguments[0]), _BITS([1 << k for k in range(LANES)]))
        truth = builder.icmp_unsigned("!=", own, _BITS([0] * LANES))
        return builder.select(truth, _VECTOR([1.0] * LANES), _VECTOR([0.0] * LANES))

    return _lanes(types.int64), emit


@intrinsic
def first(typing: Any, lanes: Any) -> Any:
    """The lowest lane of a set that is not empty; unsigned, so it indexes without a sign test."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.uint64(types.int64), emit


@intrinsic
def rough_inverse_root(typing: Any, row: Any) -> Any:
    """x^(-3/32) within 6%, and small for NaN: a number's bits are nearly its logarithm."""

    def operation(builder: Any, row: Any) -> Any:
        bits, one = builder.bitcast(row, _BITS), 0x3FF0000000000000
        scaled = builder.add(*(builder.lshr(bits, _BITS([by] * LANES)) for by in (4, 5)))
        return builder.bitcast(builder.sub(_BITS([one + one * 3 // 32] * LANES), scaled), _VECTOR)

    return _lanes(row), _emitter(operation)


absolute, root = _unary("fabs"), _unary("sqrt")
# Where either argument is not a number, these two give the second.
larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    @overload(symbol, jit_options=INLINE_OPTIONS)
    def implementation(a: Any, b: Any) -> Any:
        def on_lanes(a: Any, b: Any) -> Any:
            return apply(a, b)

        return on_lanes if _lanes in (a, b) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
