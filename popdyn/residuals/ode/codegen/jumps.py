"""What happens to states and sensitivities at a switch, a dose or an event.

A jump at a time that depends on phi is made in three moves: `shift` follows the old rates from
the time where the solver stopped to the perturbed time, `jump` changes the states, and `shift`
follows the new rates back. As the perturbation is zero in value, two Taylor terms are exact for
second derivatives. To first order this is the usual (rate before - rate after) d(time)/d(phi).
"""

from popdyn.codegen.derivatives import Tangent
from popdyn.codegen.functions import absolute, any_of
from popdyn.codegen.graph import Node, ordered, substitute
from popdyn.residuals.ode.codegen import layout
from popdyn.residuals.ode.codegen.resolution import changes
from popdyn.residuals.ode.codegen.system import System
from popdyn.symbolic.expressions import Tree

WHEN, AMOUNT = ("event", 0, ()), ("event", 1, ())


def shift(system: System) -> list[Node]:
    graph = system.graph
    when, here, sign = graph.input(WHEN), graph.input("here"), graph.input(layout.SIGN)
    return substitute(system.integrated(_moved(system, when - here, sign)), {here: when})


def _moved(system: System, delta: Node, sign: Node | int) -> list[Node]:
    by_states = Tangent(dict(zip(system.states, system.rates, strict=True)))
    by_time = Tangent({system.time: system.graph.one})
    return [
        x + sign * rate * delta + 0.5 * (by_states(rate) + sign * by_time(rate)) * delta * delta
        for x, rate in zip(system.states, system.rates, strict=True)
    ]


def cross(system: System) -> list[Node]:
    """Both shifts at once, for a jump that the solver has found between NOW and LATER.

    Two Newton steps on its cause give how far it moves with phi, exactly to second order.
    """
    graph, time = system.graph, system.time
    now, later, delta = graph.input(layout.NOW), graph.input(layout.LATER), graph.input("delta")
    by_time, moves, levels = Tangent({time: graph.one}), graph.zero, {}
    for number, each in reversed(list(enumerate(system.unlocated))):  # so an inner one decides
        level, when = graph.input(("level", number)), now
        for _ in range(2):
            value, slope = substitute([each.cause, by_time(each.cause)], {time: when})
            when -= (value - level) / slope
        levels[level] = substitute([each.cause], {time: now})[0]
        moves = changes(each.step).choose(when - now, moves)
    there = substitute(_moved(system, delta, 1), {time: now, delta: moves})
    states = dict(zip(system.states, there, strict=True))
    back = substitute(_moved(system, delta, -1), states | {time: later, delta: moves})
    crossed = any_of(*(changes(each.step) for each in system.unlocated))
    pairs = zip(substitute(system.integrated(back), levels), system.inputs("x"), strict=True)
    return [crossed.choose(new, old) for new, old in pairs]


def can_be_singular(system: System) -> bool:
    """Whether a rate has a fractional power of a state.

    If a jump sets that state off from zero, the rates have no Taylor series there. The solver then
    stays in the perturbed time for a moment, and shifts back from where they have one.
    """
    below = ordered(system.rates, lambda node: not node.uses(*system.states))
    return any(node.op in ("log", "sqrt") for node in below)


def jump(system: System) -> list[Node]:
    """INDEX is a state, for an impulse; or the number of states plus that of a switch."""
    index = system.graph.input(layout.INDEX)
    states = _after_impulse(system, system.graph.input(AMOUNT))
    for i in system.inflows:  # infusions that overlap must end in zero, not in a rounding error
        states[i] = (absolute(states[i]) < 1e-13 * absolute(system.states[i])).choose(0, states[i])
    for switch, values in system.resets.items():
        new = substitute(values.values(), {system.time: system.graph.input(WHEN)})
        for i, value in zip(values, new, strict=True):
            states[i] = index.equals(len(states) + switch).choose(value, states[i])
    return system.integrated(states)


def _after_impulse(system: System, amount: Node, index_key: object = layout.INDEX) -> list[Node]:
    index, dosed = system.graph.input(index_key), {each.state for each in system.impulses}
    return [
        x + index.equals(i).choose(amount, 0) if i in dosed else x
        for i, x in enumerate(system.states)
    ]


def rounded(system: System, tree: Tree) -> Node:
    """An observed expression, with the corner at each estimated switch time rounded off.

    A cell's best lag often sits exactly on a sampling time, in a corner of its likelihood where no
    gradient vanishes. Rounded over WIDTH, a minute fraction of the sampling interval, the corner
    holds an ordinary minimum, and the FOCE objective is continuous as cells enter and leave it.
    """
    value, slope = system.exact(tree), system.slope(system.switched(tree))
    for switch in system.switches:
        if system.moves(switch.time) and switch.kind != layout.REPEATING:
            after, before = (
                substitute([slope], {switch.flag: passed, system.time: switch.time})[0]
                for passed in (1, 0)
            )
            value += _bump(system, system.time - switch.time, after - before)
    if any(system.moves(impulse.delay) for impulse in system.impulses):
        # The solver has put the nearest impulse in the event's rows.
        since = system.time - system.graph.input(WHEN)
        sign = (since < 0).choose(1, -1)
        other_side = _after_impulse(system, sign * system.graph.input(AMOUNT), layout.SIGN)
        (other,) = substitute([slope], dict(zip(system.states, other_side, strict=True)))
        value += _bump(system, since, sign * (other - slope))
    return value


def _bump(system: System, since: Node, change_of_slope: Node) -> Node:
    width = system.graph.input(layout.WIDTH)
    inside = width - absolute(since)
    return (inside > 0).choose(change_of_slope * inside * inside * (0.25 / width), 0)
