"""Conditions on time, turned into flags that the solver flips at times that it stops at.

Between two stops the rates are then smooth, however short a pulse is, and a switch time that is
estimated has derivatives of its own, which differentiating a Piecewise would lose.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from popdyn.codegen.derivatives import Tangent
from popdyn.codegen.graph import Graph, Node, substitute
from popdyn.codegen.lowering import Lowering


@dataclass(frozen=True)
class Switch:
    flag: Node  # an input: how often the switch has been passed
    time: Node  # of the next passing; it may depend on flags
    repeats: bool = False


class SwitchedLowering(Lowering):
    """`unlocated` collects jumps at no known time: ones on states, or curved in time.

    `bends` collects the corners of that kind.
    """

    def __init__(
        self, graph: Graph, symbols: Mapping[str, Node], states: int, time: Node, start: Node
    ) -> None:
        super().__init__(graph, symbols, states)
        self.switches: list[Switch] = []
        self.unlocated: list[Node] = []
        self.bends: list[Node] = []
        self._time, self._start = time, start
        self._by_time = Tangent({time: graph.one})
        self._flags: dict[Node, Node] = {}
        self._floors: dict[Node, Node] = {}

    def add(self, time: Node) -> Node:
        self.switches.append(Switch(self._next_flag(), time))
        return self.switches[-1].flag

    def _next_flag(self) -> Node:
        return self.graph.input(("flag", len(self.switches)))

    def _line(self, x: Node, continuous: bool) -> tuple[Node, Node] | None:
        """x at time zero and its slope, if it is a straight line in time."""
        if not (x.uses(self._time) or x.inputs & self.states):
            return None
        slope = self._by_time(x)
        if x.inputs & self.states or slope.uses(self._time) or slope is self.graph.zero:
            (self.bends if continuous else self.unlocated).append(x)
            return None
        return substitute([x], {self._time: 0})[0], slope

    def below(self, a: Node, b: Node, or_equal: bool = False, continuous: bool = False) -> Node:
        if (line := self._line(a - b, continuous)) is None:
            return super().below(a, b, or_equal)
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
        if (line := self._line(x, continuous=False)) is None:
            return super().floor(x)
        if x not in self._floors:
            offset, slope = line
            # Counted along the rising one of x and -x; floor(x) = -floor(-x) - 1 between jumps.
            sign = (slope > 0).choose(1, -1)
            flag = self._next_flag()
            whole = (sign * (offset + slope * self._start)).apply("floor") + flag
            time = slope.equals(0).choose(math.inf, (sign * (whole + 1) - offset) / slope)
            if slope.op == "div":  # t / period: multiply, so that the jumps fall on its multiples
                time = (sign * (whole + 1) - offset) * slope.args[1] / slope.args[0]
            self.switches.append(Switch(flag, time, repeats=True))
            falling = slope.equals(0).choose(offset.apply("floor"), -whole - 1)
            self._floors[x] = (slope > 0).choose(whole, falling)
        return self._floors[x]
