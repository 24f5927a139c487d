"""Whether a step is short enough to see all that the rates do in time.

A step samples the rates at a few times, so its error estimate is blind to a pulse between them.
Interval arithmetic is not: it bounds each function of time over the whole step. The step resolves
them if none is much steeper anywhere than its values at the ends suggest, and no condition changes.
"""

import math
from functools import reduce
from typing import NamedTuple

from popdyn.codegen.functions import absolute, all_of, any_of, larger, smaller
from popdyn.codegen.graph import Node, ordered, substitute
from popdyn.codegen.intervals import Interval, TightBounds
from popdyn.residuals.ode.codegen import layout
from popdyn.residuals.ode.codegen.system import System

_STEEPEST = 4.0  # e-folds or radians in a step
_MILD_POWER = 12  # of a resolved function, has no peak that fits between a step's stages
# A function is flat if it moves by less than this share of its value, or of its natural size.
_OF_VALUE, _OF_SIZE = 1e-13, 1e-30


class Verdict(NamedTuple):
    steep: Node  # some function may change too quickly
    crossing: Node  # some condition may change


def verdict(system: System) -> Verdict | None:
    """On the step from NOW to LATER. None if the rates hold no function that could hide."""
    graph, inspector = system.graph, _Inspector(system)
    # A state with a constant rate is a clock, and a pulse may be written in it.
    clocks = {
        x: x + rate * (system.time - graph.input(layout.NOW))
        for x, rate in zip(system.states, system.rates, strict=True)
        if not rate.uses(system.time, *system.states)
    }
    found = _either(list(map(inspector.verdict, substitute(system.followed, clocks))), graph.zero)
    if found.steep is found.crossing is graph.zero:
        return None
    running = graph.input(layout.SETTLING).equals(0)
    return Verdict(*(all_of(running, part) for part in found))


def changes(node: Node) -> Node:
    """Whether a condition, or an integer, differs between the ends of the step."""
    time, *ends = (node.graph.input(row) for row in (layout.TIME, layout.NOW, layout.LATER))
    before, after = (substitute([node], {time: end})[0] for end in ends)
    return before.equals(after).apply("xor", 1)


def _either(verdicts: list[Verdict], zero: Node) -> Verdict:
    return Verdict(*(any_of(*each) for each in zip(Verdict(zero, zero), *verdicts, strict=True)))


def _provided(condition: Node, found: Verdict) -> Verdict:
    return Verdict(*(all_of(condition, part) for part in found))


class _Inspector:
    """States count as constants: their own errors limit the step."""

    def __init__(self, system: System) -> None:
        graph = system.graph
        self._time, self._zero = system.time, graph.zero
        self._ends = graph.input(layout.NOW), graph.input(layout.LATER)
        self._bounds = TightBounds(system.time, *self._ends)
        self._verdicts: dict[Node, Verdict] = {}
        self._sizes: dict[Node, Interval] = {}

    def verdict(self, root: Node) -> Verdict:
        for node in ordered([root], lambda n: n in self._verdicts or not n.uses(self._time)):
            self._sizes[node] = self._natural_size(node)
            self._verdicts[node] = self._judge(node)
        return self._verdicts.get(root, Verdict(self._zero, self._zero))

    def _judge(self, node: Node) -> Verdict:
        zero, a, b = self._zero, *(node.args[:1] + node.args[-1:] or (node, node))
        inner = [self.verdict(arg) for arg in node.args]
        match node.op:
            case "input" | "add" | "sub" | "neg" | "and" | "or" | "xor" | "eq":
                return _either(inner, zero)
            case "lt" | "le":
                gap = self._bounds(a - b)
                unsure = gap.high.apply(node.op, 0).apply("xor", gap.low.apply(node.op, 0))
                # The ends decide too, in case rounding puts them outside the bounds.
                unsure = any_of(unsure, changes(node))
                return _either([*inner, Verdict(zero, unsure)], zero)
            case "floor":
                return _either([*inner, Verdict(zero, self._bounds(node).width > 0)], zero)
            case "select":
                surely, possibly = self._bounds(a)
                inner[1] = _provided(possibly, inner[1])
                inner[2] = _provided(surely.apply("xor", 1), inner[2])
            case "mul" if not (a.uses(self._time) and b.uses(self._time)):
                return _either(inner, zero)
            case "mul" if a is not b or self._degree(node) <= _MILD_POWER:
                pass  # a product is resolved if its factors are, unless it is a high power
            case "div" if not b.uses(self._time):
                return inner[0]
            case "div" if a is not node.graph.one:
                inner[1] = self.verdict(1 / b)
            case _:
                inner.append(Verdict(self._steep(node), zero))
        return _provided(self._flat(node).apply("xor", 1), _either(inner, zero))

    def _degree(self, node: Node) -> int:
        """How many factors in time it is a product of."""
        if node.op != "mul" or not node.uses(self._time):
            return int(node.uses(self._time))
        a, b = node.args
        return 2 * self._degree(a) if a is b else self._degree(a) + self._degree(b)

    def _seen(self, node: Node) -> Node:
        return larger(*(absolute(substitute([node], {self._time: t})[0]) for t in self._ends))

    def _steep(self, node: Node) -> Node:
        change = (self._ends[1] - self._ends[0]) * self._bounds(self._bounds.slope(node)).magnitude
        # A logarithm is as smooth where it passes zero as anywhere.
        size = node.graph.one if node.op == "log" else self._seen(node)
        return (change <= _STEEPEST * size).apply("xor", 1)

    def _flat(self, node: Node) -> Node:
        allowed = _OF_VALUE * self._seen(node) + _OF_SIZE * self._sizes[node].low
        return self._bounds(node).width < allowed

    def _natural_size(self, node: Node) -> Interval:
        """The sizes of its smallest and largest term, with 1 for any function of a pure number."""
        graph = node.graph
        args = [self._sizes.get(x) or Interval(absolute(x), absolute(x)) for x in node.args]
        match node.op:
            case "input":
                return Interval(graph.zero, graph.constant(math.inf))
            case "add" | "sub" | "neg":
                lows, highs = zip(*args, strict=True)
                return Interval(reduce(smaller, lows), reduce(larger, highs))
            case "select":
                moving = [self._sizes[x].low for x in node.args[1:] if x in self._sizes]
                return Interval(
                    reduce(smaller, moving or [graph.zero]), larger(args[1].high, args[2].high)
                )
            case "mul":
                return Interval(args[0].low * args[1].low, args[0].high * args[1].high)
            case "div":
                return Interval(args[0].low / args[1].high, args[0].high / args[1].low)
            case "sqrt":
                return Interval(*(x.apply("sqrt") for x in args[0]))
        return Interval(graph.one, graph.one)
