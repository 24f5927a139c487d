"""A model's equations as nodes: states, rates, switches and impulses, with their sensitivities."""

import math
from dataclasses import dataclass

from popdyn.codegen.derivatives import Component, Jets, Tangent
from popdyn.codegen.functions import exp
from popdyn.codegen.graph import Graph, Node, bits_of, substitute
from popdyn.errors import ModelError
from popdyn.residuals.ode.codegen import layout
from popdyn.residuals.ode.codegen.equations import Equations, Task
from popdyn.residuals.ode.codegen.switches import SwitchedLowering
from popdyn.residuals.ode.codegen.ties import TiedLowering, time_rounding

_NATURAL = {"log": exp, "linear": lambda x: x, "logit": lambda x: 1 / (1 + exp(-x))}


@dataclass(frozen=True)
class Impulse:
    """What a dose comes to: `amount` added to one state, `delay` after the dose's row."""

    dose: int
    state: int
    delay: Node
    amount: Node


class System:
    """Inputs are keyed by a header row's number, or by a tuple that begins with their kind."""

    def __init__(self, equations: Equations, task: Task) -> None:
        self.equations, self.task = equations, task
        graph = self.graph = Graph()
        self.time = graph.input(layout.TIME)
        self.phi = [graph.input(("phi", column)) for column in range(len(equations.phi))]
        self.constants: list[Node] = []
        self.states = [graph.input(("x", i, ())) for i in range(len(equations.rates))]
        symbols, state_bits = self._symbols(), bits_of(self.states)
        # Observations are at exact times, where `t < 0` and `t <= 0` differ; rates use flags.
        self.exact = TiedLowering(graph, symbols, state_bits)
        self.switched = SwitchedLowering(graph, symbols, state_bits)
        self.switches = self.switched.switches

        self.initial = [self.exact(tree) for tree in equations.initial]
        self.rates = [self.switched(tree) for tree in equations.rates]
        self.unlocated = list(self.switched.unlocated)
        self._refuse_jumps_on_states()
        self.has_corners = bool(
            self.switched.corners
        )  # in the rates, so before the outputs add theirs
        self.thresholds = self.switched.thresholds()
        self.followed = list(self.rates)  # what a step must resolve in time
        self.inflows: list[int] = []  # the states that hold the rate of an infusion
        self.follower: int | None = None  # the state that follows a curve
        self.impulses = self._impulses()
        self.resets = self._resets()
        # Corners in an output matter only where it is traced, or where they move with phi.
        for output in equations.outputs:
            self.switched(output.mean), self.switched(output.variance)
        if task.kind == "curve":
            # A state that follows the output makes the steps short enough to interpolate it.
            curve = self.switched(equations.outputs[task.output].mean)
            settling = graph.input(layout.SETTLING) > 0
            self.follower = self._add_state(substitute([curve], self._at_start())[0])
            self.followed.append(curve)
            self.thresholds = self.switched.thresholds()
            self.rates[-1] = settling.choose(0, self.slope(curve))

        self.jets = Jets(graph, self.phi, task.n_first, task.n_second)
        present = [
            self.jets.declare("x", i, columns=columns)
            for i, columns in enumerate(self._dependence())
        ]
        # The equations that are integrated: states, first derivatives, second derivatives.
        self.unknowns: list[tuple[int, Component]] = sorted(
            ((i, component) for i, each in enumerate(present) for component in each),
            key=lambda unknown: (len(unknown[1]), unknown[1], unknown[0]),
        )

    def _constant(self) -> Node:
        self.constants.append(self.graph.input(("constant", len(self.constants))))
        return self.constants[-1]

    def _symbols(self) -> dict[str, Node]:
        symbols = {"t": self.time} | {f"x{i}": state for i, state in enumerate(self.states)}
        for (name, scale), column in zip(self.equations.phi, self.phi, strict=True):
            symbols[name] = _NATURAL[scale](column)
        for name in self.equations.fixed:
            symbols[name] = self._constant()
        for number, linear in enumerate(self.equations.linear):
            value = self._constant()
            if linear:
                since, slope = self._constant(), self._constant()
                value = value + slope * (self.time - since)
            symbols[f"c{number}"] = value
        return symbols

    def _at_start(self) -> dict[Node, Node]:
        return dict(zip(self.states, self.initial, strict=True))

    def _add_state(self, initial: Node) -> int:
        self.states.append(self.graph.input(("x", len(self.states), ())))
        self.initial.append(initial)
        self.rates.append(self.graph.zero)
        return len(self.states) - 1

    def _refuse_jumps_on_states(self) -> None:
        if self.task.n_first and any(jump.cause.uses(*self.states) for jump in self.unlocated):
            raise ModelError(
                "A rate has a Piecewise, Heaviside, sign or floor that depends on a state. "
                "Such a jump has no derivative to fit by. Write a corner with Max, Min or "
                "Abs, and a threshold as a steep Hill function, x**h / (K**h + x**h)."
            )

    def _impulses(self) -> list[Impulse]:
        """An infusion is two impulses into a state of its own that holds the inflow."""
        impulses = []
        for dose, (state, *trees) in enumerate(self.equations.doses):
            duration, lag, fraction = map(self.exact, trees)
            amount = self.graph.input(layout.VALUE) * fraction
            at_once = duration.equals(0)
            if (bolus := at_once.choose(amount, 0)) is not self.graph.zero:
                impulses.append(Impulse(dose, state, lag, bolus))
            if duration is not self.graph.zero:
                inflow = self._add_state(self.graph.zero)
                self.inflows.append(inflow)
                self.rates[state] += self.states[inflow]
                rate = at_once.choose(0, amount / duration)
                end = (duration < 0).choose(math.nan, lag + duration)
                impulses += [Impulse(dose, inflow, lag, rate), Impulse(dose, inflow, end, -rate)]
        return impulses

    def _resets(self) -> dict[int, dict[int, Node]]:
        """For each switch that is an event, the new values of states."""
        resets = {}
        for event in self.equations.events:
            resets[len(self.switches)] = {i: self.exact(tree) for i, tree in event.assignments}
            time = self.exact(event.time)
            self.switched.add(time + 3 * time_rounding(time) * event.after_samples, layout.EVENT)
        return resets

    def slope(self, node: Node) -> Node:
        """The total derivative in time."""
        flow = dict(zip(self.states, self.rates, strict=True))
        return Tangent(flow | {self.time: self.graph.one})(node)

    def moves(self, node: Node) -> bool:
        """Whether a time depends on the parameters."""
        return node.uses(*self.phi)

    def _dependence(self) -> list[set[int]]:
        """For each state, the columns of phi that can reach it; other sensitivities are zero."""
        # A jump shifts every state to its perturbed time and back, even one that it leaves alone.
        times = [each.time for each in self.switches] + [each.delay for each in self.impulses]
        times += [jump.cause for jump in self.unlocated]
        sources = dict.fromkeys(self.states, bits_of(times))
        for state, initial, rate in zip(self.states, self.initial, self.rates, strict=True):
            sources[state] |= initial.inputs | rate.inputs
        for impulse in self.impulses:
            sources[self.states[impulse.state]] |= impulse.amount.inputs
        for values in self.resets.values():
            for i, value in values.items():
                sources[self.states[i]] |= value.inputs
        for via in sources:  # Warshall's transitive closure
            for node, bits in sources.items():
                if bits & via.inputs:
                    sources[node] = bits | sources[via]
        return [
            {column for column, node in enumerate(self.phi) if sources[state] & node.inputs}
            for state in self.states
        ]

    def integrated(self, nodes: list[Node]) -> list[Node]:
        """From a node for each state, one for each unknown."""
        return [self.jets.derivative(nodes[i], component) for i, component in self.unknowns]

    def inputs(self, kind: str) -> list[Node]:
        return [self.graph.input((kind, *unknown)) for unknown in self.unknowns]

    def held(self, nodes: list[Node]) -> list[Node]:
        """The nodes with time held just before the start while a steady state is sought."""
        if not self.equations.steady:
            return nodes
        settling = self.graph.input(layout.SETTLING) > 0
        start = self.graph.input(layout.START)
        time = settling.choose(start - time_rounding(start), self.time)
        return substitute(nodes, {self.time: time})
