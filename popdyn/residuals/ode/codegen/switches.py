"""Conditions on time, turned into flags that the solver flips at times that it stops at.

Between two stops the rates are then smooth, however short a pulse is, and a switch time that is
estimated has derivatives of its own, which differentiating a Piecewise would lose.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from popdyn.codegen.functions import absolute
from popdyn.codegen.graph import Graph, Node, substitute
from popdyn.residuals.ode.codegen import layout
from popdyn.residuals.ode.codegen.ties import TiedLowering, time_rounding


@dataclass(frozen=True)
class Switch:
    flag: Node  # an input: how often the switch has been passed
    time: Node  # of the next passing; it may depend on flags
    kind: int = layout.ONCE


class Unlocated(NamedTuple):
    """A jump at no known time: one on a state, or one that is curved in time."""

    step: Node  # a condition, or an integer
    cause: Node  # what passes a threshold when that changes


class SwitchedLowering(TiedLowering):
    """`corners` collects the corners at no known time, as `unlocated` does the jumps."""

    def __init__(self, graph: Graph, symbols: Mapping[str, Node], states: int) -> None:
        super().__init__(graph, symbols, states)
        self.switches: list[Switch] = []
        self.unlocated: list[Unlocated] = []
        self.corners: list[Node] = []
        self._flags: dict[Node, Node] = {}
        self._floors: dict[Node, Node] = {}

    def add(self, time: Node, kind: int = layout.ONCE) -> Node:
        self.switches.append(Switch(self._next_flag(), time, kind))
        return self.switches[-1].flag

    def thresholds(self) -> list[Node]:
        """What passes a threshold at each corner or jump at no known time, of those met so far."""
        return [*self.corners, *(jump.cause for jump in self.unlocated)]

    def _next_flag(self) -> Node:
        return self.graph.input(("flag", len(self.switches)))

    def _varies(self, x: Node) -> bool:
        return x.uses(self._time) or bool(x.inputs & self.states)

    def _line(self, x: Node) -> tuple[Node, Node] | None:
        """x at time zero and its slope, if it is a straight line in time."""
        slope = self._by_time(x)
        if x.inputs & self.states or slope.uses(self._time) or slope is self.graph.zero:
            return None
        return substitute([x], {self._time: 0})[0], slope

    def below(self, a: Node, b: Node, or_equal: bool = False, continuous: bool = False) -> Node:
        if not self._varies(a - b):
            return super().below(a, b, or_equal, continuous)
        if (line := self._line(a - b)) is None:
            condition = a <= b if or_equal else a < b  # an integral has no ties
            if continuous:
                self.corners.append(a - b)
            else:
                self.unlocated.append(Unlocated(condition, a - b))
            return condition
        offset, slope = line
        level = slope.equals(0)
        time = level.choose(math.inf, -offset / slope)
        if time not in self._flags:
            self._flags[time] = self.add(time)
        sloping = (self._flags[time] > 0).apply("xor", slope > 0)
        always = super().below(offset, self.graph.zero, or_equal)
        return level.choose(always, sloping)

    def equal(self, a: Node, b: Node) -> Node:
        # An instant adds nothing to an integral.
        instant = self._by_time(a - b) is not self.graph.zero
        return self.graph.zero if instant else super().equal(a, b)

    def floor(self, x: Node) -> Node:
        if not self._varies(x):
            return super().floor(x)
        if (line := self._line(x)) is None:
            self.unlocated.append(Unlocated(x.apply("floor"), x))
            return x.apply("floor")
        if x not in self._floors:
            offset, slope = line
            # Counted along the rising one of x and -x; floor(x) = -floor(-x) - 1 between jumps.
            sign = (slope > 0).choose(1, -1)
            flag = self._next_flag()
            # A jump at the start is yet to come, so that a steady state has the input before it.
            start = self.graph.input(layout.START)
            before = sign * (offset + slope * start) - 0.5 * absolute(slope) * time_rounding(start)
            integer = before.apply("floor") + flag
            time = slope.equals(0).choose(math.inf, (sign * (integer + 1) - offset) / slope)
            if slope.op == "div":  # t / period: multiply, so that the jumps fall on its multiples
                time = (sign * (integer + 1) - offset) * slope.args[1] / slope.args[0]
            self.switches.append(Switch(flag, time, layout.REPEATING))
            falling = slope.equals(0).choose(super().floor(offset), -integer - 1)
            self._floors[x] = (slope > 0).choose(integer, falling)
        return self._floors[x]
