"""Dual numbers: a value together with its slopes along `LANES` directions, in one vector.

Arithmetic on them follows the chain rule, so a kernel that is written as its plain formulas gives
an exact gradient for about the price of the value.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_cast, models, register_model

from popdyn.codegen.compiling import define_operator
from popdyn.codegen.lanes import LANES

_REAL, _INDEX = ir.DoubleType(), ir.IntType(32)
VECTOR = ir.VectorType(_REAL, LANES)
_FIELDS = ir.LiteralStructType([_REAL, VECTOR])
_ZEROS = VECTOR([0.0] * LANES)
_FUSED = ["contract"]

Pair = tuple[ir.Value, ir.Value | None]  # a value and its slopes, which a plain number lacks


class Dual(types.Type):
    """A value and its slopes."""


DUAL = Dual("Dual")
register_model(Dual)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FIELDS))


def pack(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    empty = ir.LiteralStructType([first.type, second.type])(ir.Undefined)
    return builder.insert_value(builder.insert_value(empty, first, 0), second, 1)


def _unpack(builder: ir.IRBuilder, argument: ir.Value, kind: types.Type) -> Pair:
    if kind == DUAL:
        return builder.extract_value(argument, 0), builder.extract_value(argument, 1)
    return argument, None


def _broadcast(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    first = builder.insert_element(VECTOR(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)([0] * LANES))


def _scaled(builder: ir.IRBuilder, slopes: ir.Value | None, factor: ir.Value) -> ir.Value | None:
    return slopes and builder.fmul(slopes, _broadcast(builder, factor), flags=_FUSED)


def _sum(builder: ir.IRBuilder, a: ir.Value | None, b: ir.Value | None) -> ir.Value:
    if a is None or b is None:
        return b if a is None else a
    return builder.fadd(a, b, flags=_FUSED)


def _negative(builder: ir.IRBuilder, a: Pair) -> Pair:
    return builder.fneg(a[0]), None if a[1] is None else builder.fneg(a[1])


def _add(builder: ir.IRBuilder, a: Pair, b: Pair) -> Pair:
    return _sum(builder, a[0], b[0]), _sum(builder, a[1], b[1])


def _subtract(builder: ir.IRBuilder, a: Pair, b: Pair) -> Pair:
    return _add(builder, a, _negative(builder, b))


def _multiply(builder: ir.IRBuilder, a: Pair, b: Pair) -> Pair:
    slopes = _sum(builder, _scaled(builder, a[1], b[0]), _scaled(builder, b[1], a[0]))
    return builder.fmul(a[0], b[0], flags=_FUSED), slopes


def _divide(builder: ir.IRBuilder, a: Pair, b: Pair) -> Pair:
    inverse = builder.fdiv(_REAL(1), b[0])  # one slow division serves the value and every slope
    ratio = builder.fmul(a[0], inverse)
    slopes = _sum(builder, a[1], _scaled(builder, b[1], builder.fneg(ratio)))
    return ratio, _scaled(builder, slopes, inverse)


def _emitter(rule: Callable[..., Any]) -> Callable[..., ir.Value]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
        given = zip(arguments, signature.args, strict=True)
        result = rule(builder, *(_unpack(builder, *each) for each in given))
        return pack(builder, *result) if signature.return_type == DUAL else result

    return emit


def _signature(*given: types.Type) -> Any:
    return DUAL(*(DUAL if kind == DUAL else types.float64 for kind in given))


for _symbols, _rule in (
    ((operator.add, operator.iadd), _add),
    ((operator.sub, operator.isub), _subtract),
    ((operator.mul, operator.imul), _multiply),
    ((operator.truediv,), _divide),
):
    for _symbol in _symbols:
        for _kinds in ((Dual, Dual), (Dual, types.Number), (types.Number, Dual)):
            define_operator(_symbol, _kinds, _signature, _emitter(_rule))
define_operator(operator.neg, (Dual,), _signature, _emitter(_negative))


@lower_cast(types.Float, Dual)
def _as_constant(context: Any, builder: Any, source: Any, target: Any, number: Any) -> ir.Value:
    return pack(builder, number, _ZEROS)


@intrinsic
def constant(typing: Any, number: Any) -> Any:
    return DUAL(types.float64), _emitter(lambda builder, x: (x[0], _ZEROS))


@intrinsic
def variable(typing: Any, number: Any, lane: Any, rate: Any) -> Any:
    """A dual with this slope in one lane, or a constant if there is no such lane."""

    def rule(builder: Any, number: Pair, lane: Pair, rate: Pair) -> Pair:
        lanes = VECTOR([float(k) for k in range(LANES)])
        chosen = builder.fcmp_ordered("==", lanes, _broadcast(builder, lane[0]))
        return number[0], builder.select(chosen, _broadcast(builder, rate[0]), _ZEROS)

    return DUAL(types.float64, types.float64, types.float64), _emitter(rule)


@intrinsic
def value(typing: Any, x: Any) -> Any:
    return types.float64(DUAL), _emitter(lambda builder, x: x[0])


@intrinsic
def slope(typing: Any, x: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(builder.extract_value(arguments[0], 1), arguments[1])

    return types.float64(DUAL, types.int64), emit


@intrinsic
def chain(typing: Any, base: Any, partial: Any, x: Any) -> Any:
    """`base` with `partial` times the slopes of x: f(x, y) is chain(chain(f, fx, x), fy, y)."""

    def rule(builder: Any, base: Pair, partial: Pair, x: Pair) -> Pair:
        return base[0], _sum(builder, base[1], _scaled(builder, x[1], partial[0]))

    return _signature(base, types.float64, DUAL), _emitter(rule)
