"""What a program does at an observation: the terms that it sums, and the values that it records."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product, zip_longest

from popdyn.codegen.graph import Node
from popdyn.residuals.ode.codegen import layout
from popdyn.residuals.ode.codegen.noise import Reading, reading
from popdyn.residuals.ode.codegen.system import System


@dataclass(frozen=True)
class Observing:
    terms: list[Node] = field(default_factory=list)  # the fields of an Evaluation, flattened
    record: list[Node] = field(default_factory=list)
    memory: dict[Node, Node] = field(default_factory=dict)


def observing(system: System) -> Observing:
    task, outputs = system.task, system.equations.outputs
    if task.kind == "curve":
        curve = system.switched(outputs[task.output].mean)
        return Observing(record=[system.time, curve, system.slope(curve)])
    if task.kind == "values":
        wanted = [
            (o.mean, o.variance, o.correlation_time or 0, o.df or 0, o.lower or 0, o.upper or 0)
            for o in outputs
        ]
        columns = zip(*wanted, strict=True)
        return Observing(record=[_pick(system, list(map(system.exact, c))) for c in columns])

    readings = [reading(system, number) for number in range(len(outputs))]
    memory = _memory(system, readings)
    if task.kind == "likelihood":
        return Observing(terms=_likelihood(system, readings), memory=memory)
    names = "mean", "variance", "total_variance", "persistence", "deviance", "prediction"
    record = [_pick(system, [getattr(each, name) for each in readings]) for name in names]
    return Observing(record=record + system.jets.of(record[-1])[1:], memory=memory)


def _pick(system: System, choices: Sequence[Node]) -> Node:
    """The choice for the output that is being observed."""
    index, chosen = system.graph.input(layout.INDEX), choices[0]
    for number, choice in enumerate(choices[1:], 1):
        chosen = index.equals(number).choose(choice, chosen)
    return chosen


def _memory(system: System, readings: list[Reading]) -> dict[Node, Node]:
    memory: dict[Node, Node] = {}
    for number, each in enumerate(readings):
        for old, new in each.memory.items():
            choices = [new if other == number else old for other in range(len(readings))]
            pairs = zip(system.jets.of(old), system.jets.of(_pick(system, choices)), strict=True)
            memory |= {a: b for a, b in pairs if a.op == "input"}
    return memory


def _likelihood(system: System, readings: list[Reading]) -> list[Node]:
    zero, derivative = system.graph.zero, system.jets.derivative
    first, second = range(system.task.n_first), range(system.task.n_second)
    deviance = _pick(system, [each.deviance for each in readings])
    pairs = [
        [_pick(system, choices) for choices in zip(*pair, strict=True)]
        for pair in zip_longest(*(each.information for each in readings), fillvalue=(zero, zero))
    ]

    def information(*columns: int) -> Node:
        a, b = sorted(columns)
        return system.graph.sum(
            weight * derivative(quantity, (a,)) * derivative(quantity, (b,))
            for quantity, weight in pairs
        )

    return [
        deviance,
        *(derivative(deviance, (p,)) for p in first),
        *(information(a, b) for a, b in product(first, first)),
        *(derivative(deviance, tuple(sorted(pair))) for pair in product(second, first)),
        *(derivative(information(a, b), (p,)) for a, b, p in product(second, second, first)),
    ]
