"""Dual numbers: a value together with its slopes along `LANES` directions, in one vector.

Arithmetic on them follows the chain rule, so a kernel that is written as its plain formulas gives
an exact gradient for about the price of the value. A row of duals is indexed like an array, with
no bounds check, and `row + n` is the row that begins n entries later.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from popdyn.codegen.compiling import define_operator
from popdyn.codegen.lanes import LANES

_REAL, _INDEX = ir.DoubleType(), ir.IntType(32)
_VECTOR = ir.VectorType(_REAL, LANES)
_DUAL = ir.LiteralStructType([_REAL, _VECTOR])
_ROW = ir.LiteralStructType([_REAL.as_pointer(), _VECTOR.as_pointer()])
_FLAT = _VECTOR([0.0] * LANES)
_FUSED = ["contract"]

Pair = tuple[Any, Any]  # a value and its slopes, which are None for a plain number


class _Dual(types.Type):
    pass


class _Row(types.Type):
    pass


_dual, _row = _Dual("Dual"), _Row("Duals")
register_model(_Dual)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DUAL))
register_model(_Row)(lambda manager, kind: models.PrimitiveModel(manager, kind, _ROW))


def _pack(builder: Any, kind: Any, first: Any, second: Any) -> Any:
    return builder.insert_value(builder.insert_value(kind(ir.Undefined), first, 0), second, 1)


def _unpack(context: Any, builder: Any, argument: Any, kind: Any) -> Pair:
    if kind in (_dual, _row):
        return builder.extract_value(argument, 0), builder.extract_value(argument, 1)
    return context.cast(builder, argument, kind, types.float64), None


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)([0] * LANES))


def _scaled(builder: Any, slopes: Any, factor: Any) -> Any:
    return None if slopes is None else builder.fmul(slopes, _spread(builder, factor), flags=_FUSED)


def _sum(builder: Any, a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    return builder.fadd(a, b, flags=_FUSED)


def _negative(builder: Any, a: Pair) -> Pair:
    return builder.fneg(a[0]), None if a[1] is None else builder.fneg(a[1])


def _add(builder: Any, a: Pair, b: Pair) -> Pair:
    return _sum(builder, a[0], b[0]), _sum(builder, a[1], b[1])


def _subtract(builder: Any, a: Pair, b: Pair) -> Pair:
    return _add(builder, a, _negative(builder, b))


def _multiply(builder: Any, a: Pair, b: Pair) -> Pair:
    slopes = _sum(builder, _scaled(builder, a[1], b[0]), _scaled(builder, b[1], a[0]))
    return builder.fmul(a[0], b[0], flags=_FUSED), slopes


def _divide(builder: Any, a: Pair, b: Pair) -> Pair:
    inverse = builder.fdiv(_REAL(1), b[0])  # one slow division serves the value and every slope
    ratio = builder.fmul(a[0], inverse)
    slopes = _sum(builder, a[1], _scaled(builder, b[1], builder.fneg(ratio)))
    return ratio, _scaled(builder, slopes, inverse)


def _emitter(rule: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(arguments, signature.args, strict=True)
        result = rule(builder, *(_unpack(context, builder, *each) for each in given))
        return _pack(builder, _DUAL, *result) if signature.return_type == _dual else result

    return emit


def _addresses(builder: Any, row: Any, index: Any) -> list[Any]:
    return [builder.gep(builder.extract_value(row, part), [index]) for part in (0, 1)]


def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    parts = [builder.load(address, align=8) for address in _addresses(builder, *arguments)]
    return _pack(builder, _DUAL, *parts)


def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    number, slopes = _unpack(context, builder, arguments[2], signature.args[2])
    addresses = _addresses(builder, *arguments[:2])
    builder.store(number, addresses[0], align=8)
    builder.store(_FLAT if slopes is None else slopes, addresses[1], align=8)
    return context.get_dummy_value()


def _advance(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _pack(builder, _ROW, *_addresses(builder, *arguments))


for _symbols, _rule in (
    ((operator.add, operator.iadd), _add),
    ((operator.sub, operator.isub), _subtract),
    ((operator.mul, operator.imul), _multiply),
    ((operator.truediv,), _divide),
):
    for _symbol in _symbols:
        for _kinds in ((_dual, _dual), (_dual, types.float64), (types.float64, _dual)):
            define_operator(_symbol, _dual, _kinds, _emitter(_rule))
define_operator(operator.neg, _dual, (_dual,), _emitter(_negative))
define_operator(operator.add, _row, (_row, types.int64), _advance)
define_operator(operator.getitem, _dual, (_row, types.int64), _get)
define_operator(operator.setitem, types.none, (_row, types.int64, _dual), _set)
define_operator(operator.setitem, types.none, (_row, types.int64, types.float64), _set)


@intrinsic
def duals(typing: Any, values: Any, slopes: Any) -> Any:
    """The row of duals that is kept in a vector of values and a workspace of as many rows."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(signature.args, arguments, strict=True)
        first, second = (context.make_array(kind)(context, builder, x).data for kind, x in given)
        return _pack(builder, _ROW, first, builder.bitcast(second, _VECTOR.as_pointer()))

    return _row(values, slopes), emit


@intrinsic
def constant(typing: Any, number: Any) -> Any:
    return _dual(types.float64), _emitter(lambda builder, x: (x[0], _FLAT))


@intrinsic
def variable(typing: Any, number: Any, lane: Any, rate: Any) -> Any:
    """A dual with this slope in one lane, or a constant if there is no such lane."""

    def rule(builder: Any, number: Pair, lane: Pair, rate: Pair) -> Pair:
        lanes = _VECTOR([float(k) for k in range(LANES)])
        chosen = builder.fcmp_ordered("==", lanes, _spread(builder, lane[0]))
        return number[0], builder.select(chosen, _spread(builder, rate[0]), _FLAT)

    return _dual(types.float64, types.int64, types.float64), _emitter(rule)


@intrinsic
def value(typing: Any, x: Any) -> Any:
    return types.float64(_dual), _emitter(lambda builder, x: x[0])


@intrinsic
def slope(typing: Any, x: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(builder.extract_value(arguments[0], 1), arguments[1])

    return types.float64(_dual, types.int64), emit


@intrinsic
def chain(typing: Any, base: Any, partial: Any, x: Any) -> Any:
    """`base` with `partial` times the slopes of x: f(x, y) is chain(chain(f, fx, x), fy, y)."""

    def rule(builder: Any, base: Pair, partial: Pair, x: Pair) -> Pair:
        return base[0], _sum(builder, base[1], _scaled(builder, x[1], partial[0]))

    return _dual(_dual if base == _dual else types.float64, types.float64, _dual), _emitter(rule)
