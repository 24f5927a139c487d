"""The mean of a birth-death process whose delay has any density, by adaptive quadrature.

The formula gives two integrands at the delay s and the time t: the density g(s), and
g(s) (1 - exp(-lambda_d (t - s))) / lambda_d. Panels end where the density jumps, and their nodes
move with those ends, so the slopes are right when a parameter moves a jump or a singularity.
"""

import math
from typing import Any

import numpy as np

from popdyn.codegen.compiling import helper, inlined
from popdyn.codegen.lanes import LANES, call, load, store
from popdyn.residuals.birth_death.kernels.duals import chain, constant, value
from popdyn.residuals.birth_death.kernels.gamma_delay import exposure, survival
from popdyn.residuals.birth_death.kernels.traces import DEATH, Formula, dot, uses

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(LANES)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2
_TOLERANCE = 1e-12
_DEPTH = 900  # halvings towards a singularity, before a width underflows
_PANELS = 20_000  # in one piece
_TAIL_PIECES = 40
MASS_TOLERANCE = 1e-6
SPARE_ROWS = 4 + _DEPTH + 1


@helper
def _sample(density: Formula, work: Any, low: float, width: float, a: float, b: float) -> Any:
    """Both integrals from a to b, which are shares of a piece. Leaves the nodes and weights."""
    spare = density.spare
    store(work, spare + 2, a + (b - a) * load(work, spare))
    store(work, spare + 3, (b - a) * load(work, spare + 1))
    store(work, density.source, low + width * load(work, spare + 2))
    call(work, density.address, density.source, density.target)
    second = density.target + 2 + density.n_parameters
    return width * dot(work, spare + 3, density.target), width * dot(work, spare + 3, second)


@helper
def _with_slopes(
    density: Formula, parameters: Any, work: Any, row: int, low: Any, high: Any
) -> Any:
    """The integral of one row of the last sample, as a dual."""
    nodes, weights = density.spare + 2, density.spare + 3
    by_high = 0.0
    for lane in range(LANES):
        by_high += work[weights, lane] * work[nodes, lane] * work[row + 1, lane]
    total = chain(dot(work, weights, row), by_high, high)
    total = chain(total, dot(work, weights, row + 1) - by_high, low)
    for k in range(density.n_parameters):
        if uses(density, k):
            total = chain(total, dot(work, weights, row + 2 + k), parameters[k])
    return total * (high - low)


@helper
def _piece(
    density: Formula, parameters: Any, work: Any, low: Any, high: Any, parts: int, sums: Any
) -> None:
    """Add both integrals over a stretch where the density is continuous to `sums`."""
    start, width = value(low), value(high) - value(low)
    stack, panels = density.spare + 4, 0
    second = density.target + 2 + density.n_parameters
    for part in range(parts):
        a, depth = part / parts, 0
        work[stack, 0] = (part + 1) / parts
        while depth >= 0:
            b = work[stack + depth, 0]
            middle = (a + b) / 2
            left = _sample(density, work, start, width, a, middle)
            right = _sample(density, work, start, width, middle, b)
            whole = _sample(density, work, start, width, a, b)
            error = abs(left[0] + right[0] - whole[0])
            error += abs(left[1] + right[1] - whole[1]) / work[density.source + 1, 0]
            # Beside a singularity, the rounding of the nodes sets a limit to the accuracy.
            rounding = 1e-16 * (start + b * width) / ((b - a) * width)
            settled = not error > _TOLERANCE + rounding * abs(whole[0]) or rounding > 0.02
            panels += 1
            if not settled and depth < _DEPTH and panels < _PANELS + parts:
                depth += 1
                work[stack + depth, 0] = middle
                continue
            # Rounding can put a node on a singularity. What is left out shows in the total mass.
            if math.isfinite(whole[0]):
                mass = _with_slopes(density, parameters, work, density.target, low, high)
                sums[0] += mass if value(mass) > -_TOLERANCE else constant(math.nan)
                sums[1] += _with_slopes(density, parameters, work, second, low, high)
            a, depth = b, depth - 1


@inlined
def _next_end(density: Formula, cell: Any, low: float, time: float) -> Any:
    end = constant(time)
    for k in range(density.first_breakpoint, density.first_breakpoint + density.n_breakpoints):
        if low < value(cell[k]) <= value(end):
            end = cell[k]
    return end


@helper
def any_mean(
    density: Formula, parameters: Any, cell: Any, times: Any, mean: Any, finished: Any, work: Any
) -> float:
    """The mean and the delay's CDF at ascending times. Returns the density's whole integral.

    `finished` needs room for two more entries than there are times.
    """
    for lane in range(LANES):
        work[density.spare, lane], work[density.spare + 1, lane] = _NODES[lane], _WEIGHTS[lane]
    count = len(times)
    sums = finished + count
    parts = 1
    while True:
        reached, low, latest = 0.0, constant(0.0), constant(0.0)
        sums[0] = 0.0
        for j in range(count + _TAIL_PIECES):
            time = times[j] if j < count else 4 * reached if reached > 0 else 1.0
            if time > reached:
                sums[1] = sums[0] * exposure(cell[DEATH], time - reached)
                store(work, density.source + 1, time)
                while value(low) < time:
                    high = _next_end(density, cell, value(low), time)
                    _piece(density, parameters, work, low, high, parts, sums)
                    low = high
                latest = survival(cell[DEATH], time - reached) * latest + sums[1]
                reached = time
            if j < count:
                mean[j], finished[j] = latest, sums[0]
        # Mass is missing if every node has missed a narrow peak, so look closer.
        if not value(sums[0]) < 1 - MASS_TOLERANCE or parts == 256:
            return value(sums[0])
        parts *= 16
