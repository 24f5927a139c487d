"""A filter for births whose rate depends on the past, by a Gaussian closure on a grid of times.

It keeps the mean and covariance of X at the past grid points that still bear on births. Each has
a slot, and the covariance is a packed lower triangle over the slots.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from popdyn.codegen.compiling import helper, inlined
from popdyn.codegen.lanes import LANES, call, larger, load, store, where
from popdyn.residuals.birth_death.kernels.duals import chain, constant, value
from popdyn.residuals.birth_death.kernels.filters import LOG_TWO_PI, floored, note_normal
from popdyn.residuals.birth_death.kernels.gamma_delay import survival
from popdyn.residuals.birth_death.kernels.traces import (
    CARRIED,
    DEATH,
    DECAY,
    LAG,
    N_NOTES,
    OFFSET,
    PER_MOLECULE,
    RATE,
    SD,
    THRESHOLD,
    Formula,
    dot,
    uses,
)

_BLOCKS = 2
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(_BLOCKS * LANES)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_CERTAIN = 7.0  # standard deviations, beyond which X is on one side of the threshold
_LATE = 3e-4  # the share of births, the slowest, whose rate is no longer revised by observations
SPARE_ROWS = 4


class Grid(NamedTuple):
    step: float
    times: Any  # room for the times at which the mean without feedback is wanted


def room(steps: int) -> int:
    """The duals that the filter works in."""
    return 5 * (steps + 2) + (steps + 2) * (steps + 3) // 2


@helper
def memory(cell: Any, step: float, steps: int, lagged: Any, finished: Any, weights: Any) -> int:
    """What a unit birth rate l steps ago adds to a step's births. Returns the last l that counts.

    `lagged[l + 1]` is the mean without feedback at (l + 1/2) step - lag. Its differences, with a
    correction of fourth order, stand for its slope: so no birth is lost, however short the delay.
    """
    for k in range(steps + 3):
        speed = value(finished[k]) - value(cell[DEATH]) * value(lagged[k])
        lagged[k] = chain(lagged[k], -speed, cell[LAG])
    a, window = survival(cell[DEATH], step), 0
    summed = present = constant(0.0)
    for lag in range(1, steps + 1):
        total = (26 * lagged[lag + 1] - lagged[lag] - lagged[lag + 2]) * (1 / 24)
        weights[lag] = total - summed - a * present
        summed, present = total, total - summed
        if abs(value(weights[lag])) > 1e-7 * step:
            window = lag
    return window


@inlined
def _horizon(weights: Any, window: int, step: float) -> int:
    """The last lag at which an uncertain X is still worth a slot. The cost goes as its square."""
    late = abs(value(weights[window])) if window else 0.0
    while window > 1 and late < _LATE * step:
        window -= 1
        late += abs(value(weights[window]))
    return window


@inlined
def _hinge(gap: Any, variance: Any, sd: float) -> Any:
    """The average of max(0, Y) over a normal Y with the mean `gap`, and the chance that Y > 0."""
    if value(gap) > _CERTAIN * sd:
        return gap, constant(1.0)
    if value(gap) < -_CERTAIN * sd:
        return constant(0.0), constant(0.0)
    z = value(gap) / sd
    above = 0.5 * math.erfc(-z * math.sqrt(0.5))
    height = math.exp(-0.5 * (z * z + LOG_TWO_PI)) / sd
    mean = chain(value(gap) * above + value(variance) * height, above, gap)
    share = chain(chain(above, height, gap), -0.5 * height * z / sd, variance)
    return chain(mean, 0.5 * height, variance), share


@inlined
def _linear_rate(cell: Any, steepness: Any, lowest: Any, mean: Any, variance: Any) -> Any:
    """The average of rate max(0, 1 - X / R) over a normal X, and of its slope by X.

    The rate stops rising at `lowest`, just under no molecules. Otherwise the normal's negative
    tail feeds an oscillation whose cells have drifted apart, and its variance grows without end.
    """
    sd = math.sqrt(value(variance))
    rate, share = _hinge(cell[THRESHOLD] - mean, variance, sd)
    if value(mean) - value(lowest) < _CERTAIN * sd:
        excess, negative = _hinge(lowest - mean, variance, sd)
        rate, share = rate - excess, share - negative
    return steepness * rate, -steepness * share


@helper
def _any_rate(
    regulation: Formula, parameters: Any, cell: Any, work: Any, mean: Any, variance: Any
) -> Any:
    """The same for any function f, by Gauss-Hermite quadrature. The slope is E[z f] / sd."""
    root = math.sqrt(value(variance))
    sd, out = chain(root, 0.5 / root, variance), regulation.target
    nodes, weights, odd, even = range(regulation.spare, regulation.spare + SPARE_ROWS)
    rate = tilt = constant(0.0)
    for block in range(_BLOCKS):
        for lane in range(LANES):
            work[nodes, lane] = _NODES[block * LANES + lane]
            work[weights, lane] = _WEIGHTS[block * LANES + lane]
        z = load(work, nodes)
        x = value(mean) + root * z
        store(work, odd, load(work, weights) * z)
        store(work, even, load(work, odd) * z)
        store(work, regulation.source, larger(x, 0.0))  # f need not be defined below zero
        call(work, regulation.address, regulation.source, out)
        store(work, out + 1, where(x, load(work, out + 1), 0.0))
        mixed = dot(work, odd, out + 1)
        rate += chain(chain(dot(work, weights, out), dot(work, weights, out + 1), mean), mixed, sd)
        tilt += chain(chain(dot(work, odd, out), mixed, mean), dot(work, even, out + 1), sd)
        for k in range(regulation.n_parameters):
            if uses(regulation, k):
                rate = chain(rate, dot(work, weights, out + 2 + k), parameters[k])
                tilt = chain(tilt, dot(work, odd, out + 2 + k), parameters[k])
    # Quadrature cannot see where f jumps, so its share of each jump is replaced by the exact one.
    for k in range(regulation.n_breakpoints):
        place = cell + (regulation.first_breakpoint + k)
        above = (mean - place[0]) / sd
        height = math.exp(-0.5 * (value(above) * value(above) + LOG_TWO_PI))
        share, moment = 0.5 * math.erfc(-value(above) * math.sqrt(0.5)), height
        for node in range(len(_NODES)):
            if value(mean) + root * _NODES[node] > value(place[0]):
                share, moment = share - _WEIGHTS[node], moment - _WEIGHTS[node] * _NODES[node]
        rate += place[regulation.n_breakpoints] * chain(share, height, above)
        tilt += place[regulation.n_breakpoints] * chain(moment, -value(above) * height, above)
    return rate, tilt / sd


@inlined
def _at(a: int, b: int) -> int:
    return (a * (a + 1) >> 1) + b if a > b else (b * (b + 1) >> 1) + a


@helper
def _multiply(covariance: Any, live: int, vector: Any, product: Any) -> None:
    for slot in range(live):
        row, own = covariance + _at(slot, 0), vector[slot]
        total = row[slot] * own
        for other in range(slot):
            entry = row[other]
            total += entry * vector[other]
            product[other] += entry * own
        product[slot] = total


@helper
def _learn(covariance: Any, means: Any, live: int, column: Any, error: Any, variance: Any) -> None:
    precision = 1 / variance
    for slot in range(live):
        row, gain = covariance + _at(slot, 0), column[slot] * precision
        means[slot] += gain * error
        for other in range(slot + 1):
            row[other] -= gain * column[other]


@helper
def feedback_deviance(
    regulation: Formula | None,
    parameters: Any,
    cell: Any,
    times: Any,
    values: Any,
    step: float,
    steps: int,
    mean: Any,
    weights: Any,
    window: int,
    floor: float,
    conditional: bool,
    notes: Any,
    spare: Any,
    work: Any,
) -> Any:
    """`mean` is that without feedback, at unit rate, on the grid. No regulation: the linear."""
    size = steps + 2
    means, origins, pulls = spare, spare + size, spare + 2 * size
    column, effects, covariance = spare + 3 * size, spare + 4 * size, spare + 5 * size
    a, blur = survival(cell[DEATH], step), floor * floor / 12
    steepness, lowest = cell[RATE] / cell[THRESHOLD], -2 * cell[PER_MOLECULE] - floor
    means[0] = origins[0] = covariance[0] = 0.0
    live, now, j, persistence = 1, 0, 0, 1.0
    horizon = _horizon(weights, window, step) if conditional else window
    deviance = drift = constant(0.0)
    for i in range(1, steps + 1):
        slot, effects[i - 1] = 0, 0.0
        while slot < live:
            origin = int(value(origins[slot]))
            pull, spent = constant(0.0), i - origin > horizon
            if not spent and value(weights[i - origin]) != 0:
                spread = covariance[_at(slot, slot)] + blur
                rate, tilt = _linear_rate(cell, steepness, lowest, means[slot], spread)
                spent = value(tilt) == 0
                if regulation is not None:
                    rate, tilt = _any_rate(regulation, parameters, cell, work, means[slot], spread)
                    spent = False
                effects[origin], pull = rate - cell[RATE], weights[i - origin] * tilt
            if spent and slot != now:
                live -= 1
                for other in range(live):
                    kept = live if other == slot else other
                    covariance[_at(slot, other)] = covariance[_at(live, kept)]
                means[slot], origins[slot] = means[live], origins[live]
                now = slot if now == live else now
            else:
                pulls[slot] = pull + a if slot == now else pull
                slot += 1

        born = cell[RATE] * (mean[i] - a * mean[i - 1])
        for lag in range(1, (i if i < window else window) + 1):
            born += weights[lag] * effects[i - lag]
        fresh = a * (1 - a) * means[now] if value(means[now]) > 0 else constant(0.0)
        fresh = cell[PER_MOLECULE] * (fresh + born if value(born) > 0 else fresh)
        new, total = covariance + _at(live, 0), fresh
        _multiply(covariance, live, pulls, new)
        for slot in range(live):
            total += pulls[slot] * new[slot]
        new[live], means[live], origins[live] = total, a * means[now] + born, float(i)
        before, now, live = now, live, live + 1
        earlier = value(covariance[_at(before, before)])
        if earlier > 0:
            persistence *= value(new[before]) / earlier
        bend = means[now] - means[before] - drift
        drift += bend

        while j < len(times) and (times[j] < (i + 1e-6) * step or i == steps):
            # Between two grid points, X is their blend and a bridge of fresh births and deaths.
            back = i - times[j] / step
            back = back if back > 1e-6 else 0.0
            ahead = 1 - back
            for slot in range(live):
                column[slot] = ahead * new[slot] + back * covariance[_at(before, slot)]
            expected = ahead * means[now] + back * means[before] - 0.5 * back * ahead * bend
            carried = ahead * column[now] + back * column[before] + back * ahead * fresh
            variance = floored(carried + cell[SD] * cell[SD], floor)
            error, row = values[j] - expected - cell[OFFSET], notes + j * N_NOTES
            note_normal(row, expected + cell[OFFSET], variance)
            row[DECAY], row[CARRIED], persistence = persistence, carried, 1.0
            logarithm = LOG_TWO_PI + math.log(value(variance))
            deviance += chain(logarithm, 1 / value(variance), variance) + error * error / variance
            if conditional:
                _learn(covariance, means, live, column, error, variance)
            j += 1
    return deviance
