"""Interval arithmetic on the graph: bounds on a node while one input runs through a range."""

import math
from functools import reduce
from typing import NamedTuple

from popdyn.codegen.derivatives import Tangent
from popdyn.codegen.functions import absolute, larger, smaller
from popdyn.codegen.graph import BOOLEAN, Node, ordered, substitute

_RISING = {"exp", "log", "sqrt", "asin", "atan", "sinh", "tanh", "erf", "floor"}
_FALLING = {"acos", "erfc"}
# Bounds are wider than the values, so they can leave a domain that the values keep to.
_DOMAINS = {"log": (0, math.inf), "sqrt": (0, math.inf), "asin": (-1, 1), "acos": (-1, 1)}


class Interval(NamedTuple):
    """For a condition, `low` is whether it surely holds, and `high` whether it may."""

    low: Node
    high: Node

    @property
    def width(self) -> Node:
        return self.high - self.low

    @property
    def magnitude(self) -> Node:
        return larger(-self.low, self.high)


class Bounds:
    """The interval of any node, while `variable` is anywhere from `begin` to `end`."""

    def __init__(self, variable: Node, begin: Node, end: Node) -> None:
        self.variable, self.begin, self.end = variable, begin, end
        self._known = {variable: Interval(begin, end)}

    def __call__(self, root: Node) -> Interval:
        known = self._known
        for node in ordered([root], lambda n: n in known or not n.uses(self.variable)):
            known[node] = self._of(node, *(known.get(x, Interval(x, x)) for x in node.args))
        return known.get(root, Interval(root, root))

    def _of(self, node: Node, *args: Interval) -> Interval:
        a, b = args[0], args[-1]
        match node.op:
            case "add" | "and" | "or":
                return Interval(a.low.apply(node.op, b.low), a.high.apply(node.op, b.high))
            case "sub":
                return Interval(a.low - b.high, a.high - b.low)
            case "neg":
                return Interval(-a.high, -a.low)
            case "mul" if node.args[0] is node.args[1]:
                return Interval(*(x * x for x in _absolute(a)))
            case "mul":
                return _product(a, b)
            case "div":
                return _product(a, _reciprocal(b))
            case "lt" | "le":
                return Interval(a.high.apply(node.op, b.low), a.low.apply(node.op, b.high))
            case "eq":  # for an instant at most, unless both sides stand still
                always = a.low.equals(b.high).apply("and", a.high.equals(b.low))
                return Interval(always, always)
            case "xor":
                unsure = a.low.apply("xor", a.high).apply("or", b.low.apply("xor", b.high))
                value = a.low.apply("xor", b.low)
                return Interval(
                    value.apply("and", unsure.apply("xor", 1)), value.apply("or", unsure)
                )
            case "select":
                yes, no = args[1:]
                either = smaller(yes.low, no.low), larger(yes.high, no.high)
                ends = zip(yes, either, no, strict=True)
                return Interval(*(a.low.choose(x, a.high.choose(y, z)) for x, y, z in ends))
            case "cosh":
                return Interval(*(x.apply("cosh") for x in _absolute(a)))
            case "sin" | "cos":
                return _wave(node.op, a)
            case "tan":
                return _product(_wave("sin", a), _reciprocal(_wave("cos", a)))
        assert node.op in _RISING | _FALLING
        if domain := _DOMAINS.get(node.op):
            least, most = map(node.graph.constant, domain)
            a = Interval(*(smaller(larger(x, least), most) for x in a))
        return Interval(*(x.apply(node.op) for x in (a if node.op in _RISING else a[::-1])))


class TightBounds(Bounds):
    """Terms that cancel make a sum's bounds too wide; the mean value theorem narrows them."""

    def __init__(self, variable: Node, begin: Node, end: Node) -> None:
        super().__init__(variable, begin, end)
        self._plain = Bounds(variable, begin, end)
        self.slope = Tangent({variable: variable.graph.one})

    def _of(self, node: Node, *args: Interval) -> Interval:
        wide = super()._of(node, *args)
        if node.op not in ("add", "sub") or not all(x.uses(self.variable) for x in node.args):
            return wide
        below = ordered([node], lambda x: not x.uses(self.variable))
        if any(x.op in (*BOOLEAN, "floor") for x in below):
            return wide
        (first,) = substitute([node], {self.variable: self.begin})
        slope, length, zero = self._plain(self.slope(node)), self.end - self.begin, node.graph.zero
        return Interval(
            larger(first + length * smaller(zero, slope.low), wide.low),
            smaller(first + length * larger(zero, slope.high), wide.high),
        )


def _absolute(a: Interval) -> Interval:
    return Interval(larger(larger(a.low, -a.high), a.low.graph.zero), a.magnitude)


def _product(a: Interval, b: Interval) -> Interval:
    corners = dict.fromkeys(x * y for x in a for y in b)
    numbers = [x.equals(x).choose(x, 0) for x in corners]  # zero times infinity is zero here
    return Interval(reduce(smaller, numbers), reduce(larger, numbers))


def _reciprocal(a: Interval) -> Interval:
    if a.low is a.high:
        return Interval(1 / a.low, 1 / a.low)
    positive, negative = a.low >= 0, a.high <= 0
    return Interval(
        positive.choose(1 / a.high, negative.choose(-1 / absolute(a.high), -math.inf)),
        positive.choose(1 / absolute(a.low), negative.choose(1 / a.low, math.inf)),
    )


def _wave(function: str, a: Interval) -> Interval:
    def passes(phase: float) -> Node:
        before, after = (((x - phase) / (2 * math.pi)).apply("floor") for x in a)
        return before < after

    crest, ends = math.pi / 2 if function == "sin" else 0.0, [x.apply(function) for x in a]
    return Interval(
        passes(crest + math.pi).choose(-1, smaller(*ends)), passes(crest).choose(1, larger(*ends))
    )
