"""Exact simulation of delayed births and deaths, one molecule at a time.

Between events the birth rate is constant, so the next start is found from its integral. With
feedback, a heap holds the times at which each birth and death will be felt.
"""

import math
from typing import Any, NamedTuple

from popdyn.codegen.compiling import allocating_kernel, helper, inlined
from popdyn.codegen.lanes import call, store
from popdyn.residuals.birth_death.kernels.any_delay import MASS_TOLERANCE, any_mean
from popdyn.residuals.birth_death.kernels.duals import duals, value
from popdyn.residuals.birth_death.kernels.likelihood import load_cell
from popdyn.residuals.birth_death.kernels.traces import (
    BAD_DENSITY,
    BAD_QUANTITY,
    COUNT,
    DEATH,
    FIRST,
    LAG,
    OK,
    PER_MOLECULE,
    RATE,
    SHAPE,
    STEP_TIME,
    THRESHOLD,
    TOO_MANY_EVENTS,
    Design,
    Formula,
    Program,
    Scratch,
)

MAX_MOLECULES = 20_000_000  # in one cell
MAX_PENDING = 4_000_000  # births and deaths that feedback has yet to feel


class Departures(NamedTuple):
    """Ways in which real cells depart from the model."""

    burst: float  # the mean of a geometric number of molecules that share one delay
    period: float  # between divisions, which replace deaths: 0 for none, -1 for log 2 / death
    lag_cv: float  # each molecule's own gamma-distributed lag has this CV


@helper
def _push(heap: Any, size: int, event: float) -> None:
    """An event is its time, negated for a death."""
    while size > 0 and abs(heap[(size - 1) >> 1]) > abs(event):
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = event


@inlined
def _pop(heap: Any, size: int) -> None:
    """`size` is what remains."""
    event, at = heap[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and abs(heap[child + 1]) < abs(heap[child]):
            child += 1
        if abs(heap[child]) >= abs(event):
            break
        heap[at], at = heap[child], child
    heap[at] = event


@helper
def _first_from(ascending: Any, x: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < x else (low, middle)
    return low


@inlined
def _invert(delays: Any, cdf: Any, share: float) -> float:
    k = _first_from(cdf, share)
    if k == 0 or k == len(cdf):
        return math.inf if k else 0.0
    return delays[k] - (delays[k] - delays[k - 1]) * (cdf[k] - share) / (cdf[k] - cdf[k - 1])


@allocating_kernel
def simulate_counts(
    phi: Any,
    cells: Any,
    rng: Any,
    departures: Departures,
    status: Any,
    counts: Any,
    program: Program,
    scales: Any,
    design: Design,
    density: Formula | None,
    delays: Any,
    cdf: Any,
    regulation: Formula | None,
    feedback: bool,
    heap: Any,
    scratch: Scratch,
) -> None:
    """Add the molecules at each time to `counts`, end to end. Stops at the first failure.

    A Delay is drawn from its CDF at `delays`, which reach to the last time.
    """
    work, numbers, slopes = scratch
    parameters = duals(numbers, slopes)
    cell = parameters + phi.shape[1]
    done = 0
    for row in range(len(phi)):
        start, count = design.units[cells[row], FIRST], design.units[cells[row], COUNT]
        times, changes = design.times[start : start + count], counts[done : done + count]
        done += count
        status[row] = BAD_QUANTITY
        if not load_cell(
            program, scales, phi[row], design.constants[cells[row]], 0, parameters, work
        ):
            return
        if density is not None:
            mean = cell + program.n_quantities
            finished = mean + len(delays)
            mass = any_mean(density, parameters, cell, delays, mean, finished, work)
            if not abs(mass - 1) <= MASS_TOLERANCE:
                status[row] = BAD_DENSITY
                return
            for k in range(len(delays)):
                cdf[k] = value(finished[k])
        death, signal = value(cell[DEATH]), value(cell[PER_MOLECULE])
        period = math.log(2) / death if departures.period < 0 else departures.period
        rate, end = value(cell[RATE]) / signal, times[count - 1] if count else 0.0
        t, wait = 0.0, rng.standard_exponential()
        made = pending = felt = 0
        while True:
            until = abs(heap[0]) if pending else end
            if wait >= rate * (until - t):
                if not pending:
                    break
                wait, t = wait - rate * (until - t), until
                felt += 1 if heap[0] > 0 else -1
                pending -= 1
                _pop(heap, pending)
                share = 1 - felt * signal / value(cell[THRESHOLD])
                rate = share * value(cell[RATE]) / signal if share > 0 else 0.0
                if regulation is not None:
                    store(work, regulation.source, (felt if felt > 0 else 0) * signal)
                    call(work, regulation.address, regulation.source, regulation.target)
                    rate = work[regulation.target, 0] / signal
                    if not 0 <= rate < math.inf:
                        return
                continue
            t, wait = t + wait / rate, rng.standard_exponential()
            birth = t + rng.standard_gamma(value(cell[SHAPE])) * value(cell[STEP_TIME])
            if density is not None:
                birth += _invert(delays, cdf, rng.random())
            more = True
            while more:
                made += 1
                if made > MAX_MOLECULES or pending + 2 > len(heap):
                    status[row] = TOO_MANY_EVENTS
                    return
                more = departures.burst > 1 and rng.random() * departures.burst > 1
                if birth > end:
                    continue
                life = rng.standard_exponential()
                gone = birth + life / death
                if period > 0:  # each division keeps the molecule with a chance of one half
                    gone = (birth // period + 1 + life // math.log(2)) * period
                changes[_first_from(times, birth)] += 1
                if gone <= end:
                    changes[_first_from(times, gone)] -= 1
                if feedback:
                    lag, spread = value(cell[LAG]), departures.lag_cv * departures.lag_cv
                    if spread > 0:
                        lag *= rng.standard_gamma(1 / spread) * spread
                    if birth + lag < end:
                        _push(heap, pending, birth + lag)
                        pending += 1
                    if gone + lag < end:
                        _push(heap, pending, -(gone + lag))
                        pending += 1
        for j in range(1, count):
            changes[j] += changes[j - 1]
        status[row] = OK
