"""Functions composed of the graph's operations, so that their derivatives follow by themselves."""

import math
from functools import reduce

from popdyn.codegen.graph import Node, Operand

# Stands for an infinite power, so that a zero derivative times it is still zero.
_HUGE = 1e100
_OVERFLOWING = 1e250  # which leaves room for the factors of a second derivative
# B(2k) / (2k (2k - 1)), from Stirling's series.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


def rounding(size: Operand, elapsed: Operand, width: Operand) -> Operand:
    """Two times this close are one, given the sizes of either and of the time since the start."""
    return 1e-15 * size + 1e-12 * elapsed + 1e-8 * width


def exp(x: Node) -> Node:
    return x.apply("exp")


def log(x: Node) -> Node:
    return x.apply("log")


def absolute(x: Node) -> Node:
    return (x < 0).choose(-x, x)


def larger(a: Node, b: Node) -> Node:
    """`b` if either is not a number, as in `smaller`."""
    return (a > b).choose(a, b)


def smaller(a: Node, b: Node) -> Node:
    return (a < b).choose(a, b)


def any_of(*conditions: Node) -> Node:
    zero = conditions[0].graph.zero
    possible = [each for each in dict.fromkeys(conditions) if each is not zero]
    return reduce(lambda a, b: a.apply("or", b), possible or [zero])


def all_of(*conditions: Node) -> Node:
    zero = conditions[0].graph.zero
    return zero if zero in conditions else reduce(lambda a, b: a.apply("and", b), conditions)


def reciprocal(x: Node) -> Node:
    """1 / x, with zero derivatives where x is about to overflow, as in a logistic's tail."""
    return (x > _OVERFLOWING).choose(1 / x.apply("floor"), 1 / x)  # floor has no derivative


def polynomial(x: Node, coefficients: tuple[float, ...]) -> Node:
    """With the constant term first."""
    total = x.graph.zero
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def power(base: Node, exponent: Operand, empty: Node | None = None) -> Node:
    """`base ** exponent`, with zero derivatives where the base is `empty` (zero) or infinite.

    A Hill function meets both, as `c ** h` or `(K / c) ** h`, in a control without its input.
    """
    exponent = base.graph.constant(exponent)
    number = exponent.value if exponent.op == "constant" else math.nan
    if number.is_integer() and abs(number) < 2**31:
        if base.op == "div" and number > 0:
            base = base.args[1].equals(0).choose(_HUGE ** (1 / number), base)
        result = _integer_power(base, int(abs(number)))
        return result if number >= 0 else 1 / result
    regular = base.apply("sqrt") if number == 0.5 else exp(exponent * log(base))
    at_zero = (exponent > 0).choose(0, exponent.equals(0).choose(1, _HUGE))
    at_infinity = (exponent < 0).choose(0, exponent.equals(0).choose(1, _HUGE))
    empty = base.equals(0) if empty is None else empty
    return empty.choose(at_zero, base.equals(math.inf).choose(at_infinity, regular))


def _integer_power(base: Node, exponent: int) -> Node:
    if exponent == 0:
        return base.graph.one
    half = _integer_power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def one_minus_exp(x: Node) -> Node:
    """1 - exp(-x), which keeps its digits near zero."""
    series = x * polynomial(x, (1, -1 / 2, 1 / 6, -1 / 24, 1 / 120, -1 / 720))
    return (absolute(x) < 0.01).choose(series, 1 - exp(-x))


def log_gamma(x: Node) -> Node:
    """For x > 0: Stirling's series at x + 9, where it is good to 1e-14, brought down to x."""
    rising = x
    for shift in range(1, 9):
        rising = rising * (x + shift)
    y = x + 9
    series = polynomial(1 / (y * y), _STIRLING) / y
    return (y - 0.5) * log(y) - y + 0.5 * math.log(2 * math.pi) + series - log(rising)
