"""Blocks of cells in vector lanes: a number type that holds one value for each lane.

A workspace is an array of rows by `LANES`. `load` and `store` move a row, and arithmetic on rows
becomes vector instructions by construction, so nothing rests on the auto-vectoriser.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


def workspace(rows: int) -> NDArray[np.float64]:
    """Zeroed rows, each within one cache line."""
    spare = np.zeros((rows + 1) * LANES)
    skip = -spare.ctypes.data % (8 * LANES) // 8
    return spare[skip : skip + rows * LANES].reshape(rows, LANES)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A row as it is, or a number in every lane."""
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)([0] * LANES))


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
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(function, [value])

    return intrinsic(lambda typing, a: (_lanes(a), _emitter(operation)))


def _binary(operation: Callable[..., Any]) -> Any:
    def typed(typing: Any, a: Any, b: Any) -> Any:
        return _lanes(types.unliteral(a), types.unliteral(b)), _emitter(operation)

    return intrinsic(typed)


@intrinsic
def where(typing: Any, positive: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where the first argument is above zero, and `b` in the others."""

    def operation(builder: Any, positive: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", positive, _VECTOR([0.0] * LANES)), a, b)

    return _lanes(positive, types.unliteral(a), types.unliteral(b)), _emitter(operation)


absolute, root = _unary("fabs"), _unary("sqrt")
# Where either argument is not a number, these two give the second.
larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    @overload(symbol, jit_options={"forceinline": True, "_nrt": False})
    def implementation(a: Any, b: Any) -> Any:
        def on_lanes(a: Any, b: Any) -> Any:
            return apply(a, b)

        return on_lanes if _lanes in (a, b) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
