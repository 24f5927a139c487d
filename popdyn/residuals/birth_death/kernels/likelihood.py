"""From rows of phi to the likelihood of birth-death traces, with its gradient and information.

An argument that is None switches its method off, and the method is then not compiled.
"""

import math
from typing import Any, NamedTuple

from popdyn.codegen.compiling import helper, inlined, kernel
from popdyn.codegen.lanes import LANES, call, store
from popdyn.residuals.birth_death.kernels.any_delay import MASS_TOLERANCE, any_mean
from popdyn.residuals.birth_death.kernels.counts import count_deviance
from popdyn.residuals.birth_death.kernels.duals import (
    chain,
    constant,
    duals,
    slope,
    value,
    variable,
)
from popdyn.residuals.birth_death.kernels.feedback import Grid, feedback_deviance, memory, room
from popdyn.residuals.birth_death.kernels.filters import (
    independent_deviance,
    kalman_deviance,
    scatter_deviance,
)
from popdyn.residuals.birth_death.kernels.gamma_delay import MAX_SHAPE, gamma_mean
from popdyn.residuals.birth_death.kernels.traces import (
    BAD_DENSITY,
    BAD_QUANTITY,
    CARRIED,
    COPIES,
    COUNT,
    DEATH,
    DECAY,
    FIRST,
    GAIN,
    IMPOSSIBLE,
    LAG,
    LINEAR,
    LOG,
    MEAN,
    N_NOTES,
    N_QUANTITIES,
    N_VARIABLES,
    NOT_FINITE,
    OK,
    PER_MOLECULE,
    RATE,
    SCATTER,
    SHAPE,
    SPREAD,
    STEP_TIME,
    THRESHOLD,
    VARIANCE,
    Design,
    Formula,
    Program,
    Scratch,
)

# The columns of the record of observations, which the slopes of the mean follow.
RECORDED = (MEAN, VARIANCE, CARRIED, DECAY)


def duals_needed(n_parameters: int, n_quantities: int, count: int, steps: int) -> int:
    """For traces of up to `count` observations, and with feedback a grid of this many steps."""
    passes = max(1, -(-n_parameters // LANES))
    rows = 3 * (max(count, steps) + 5) + passes * count * N_NOTES
    return n_parameters + n_quantities + rows + room(steps)


@helper
def load_cell(
    program: Program, scales: Any, phi: Any, constants: Any, first: int, parameters: Any, work: Any
) -> bool:
    """A cell's parameters and then its quantities, with slopes by the columns from `first` on.

    Returns whether the quantities are in their ranges.
    """
    n_parameters, inputs = len(phi), program.source + N_VARIABLES
    for k in range(n_parameters):
        natural, rate = phi[k], 1.0
        if scales[k] == LOG:
            natural = rate = math.exp(phi[k])
        elif scales[k] != LINEAR:
            natural = 1 / (1 + math.exp(-phi[k]))
            rate = natural * (1 - natural)
        parameters[k] = variable(natural, k - first, rate)
        store(work, inputs + k, natural)
    for k in range(len(constants)):
        store(work, inputs + n_parameters + k, constants[k])
    call(work, program.address, program.source, program.target)
    cell, valid = parameters + n_parameters, True
    for q in range(program.n_quantities):
        row = program.target + q * (n_parameters + 1)
        total = constant(work[row, 0])
        for k in range(n_parameters):
            total = chain(total, work[row + 1 + k, 0], parameters[k])
        cell[q] = total
        valid &= math.isfinite(value(total))
    for q in range(N_QUANTITIES):
        if q in (STEP_TIME, PER_MOLECULE, THRESHOLD):
            valid &= value(cell[q]) > 0
        elif q in (RATE, DEATH, SHAPE, LAG):
            valid &= value(cell[q]) >= 0
    return valid and value(cell[SHAPE]) <= MAX_SHAPE


@inlined
def delay_mean(
    gamma: int | None,
    density: Formula | None,
    parameters: Any,
    cell: Any,
    times: Any,
    mean: Any,
    finished: Any,
    work: Any,
) -> bool:
    """The mean at unit birth rate. Returns whether the delay's density integrates to one."""
    if gamma is not None:
        gamma_mean(cell, times, mean, finished, work, gamma)
    if density is not None:
        mass = any_mean(density, parameters, cell, times, mean, finished, work)
        return abs(mass - 1) <= MASS_TOLERANCE
    return True


@inlined
def _scatter_information(own: Any, lane: int, others: Any, count: int) -> Any:
    """What one more trace tells through the filter's weights: the sum of E[D D'] / variance.

    d is the filter's prediction of the trace's deviation from the mean, and D holds its slopes.
    """
    total = cross = square = constant(0.0)  # E[D d], and one row of E[D D'], in the slopes
    own_cross = power = 0.0
    for j in range(0, count * N_NOTES, N_NOTES):
        a, decay, own_decay = value(own[j + DECAY]), others[j + DECAY], slope(own[j + DECAY], lane)
        square = a * (a * square + own_decay * cross) + (a * own_cross + own_decay * power) * decay
        cross, own_cross = a * (a * cross + power * decay), a * (a * own_cross + power * own_decay)
        v, k, gain = value(own[j + VARIANCE]), value(own[j + GAIN]), others[j + GAIN]
        own_gain = slope(own[j + GAIN], lane)
        total += square * (1 / v)
        square = (1 - k) * (1 - k) * square + own_gain * v * gain
        cross, own_cross = (1 - k) * cross + k * v * gain, (1 - k) * own_cross + k * v * own_gain
        power = a * a * power + k * k * v
    return total


@helper
def _inform(notes: Any, count: int, weight: int, scatter: Any, information: Any) -> None:
    size = len(information)
    for a in range(size):
        own, lane = notes + (a // LANES) * count * N_NOTES, a % LANES
        for first in range(0, a + 1, LANES):
            others, total = notes + (first // LANES) * count * N_NOTES, constant(0.0)
            for j in range(0, count * N_NOTES, N_NOTES):
                by_mean = slope(own[j + MEAN], lane) / value(own[j + VARIANCE])
                by_spread = slope(own[j + SPREAD], lane) * value(own[j + SPREAD])
                total += by_mean * others[j + MEAN] + by_spread * others[j + SPREAD]
            total = total * weight
            if scatter is not None:  # noqa: SIM102 (numba drops only a whole branch)
                if weight > 1:
                    total += (weight - 1) * _scatter_information(own, lane, others, count)
            for b in range(first, a + 1 if a < first + LANES else first + LANES):
                information[a, b] = information[b, a] = slope(total, b - first)


@helper
def _record(notes: Any, count: int, record: Any, at: int) -> None:
    for j in range(count):
        row = notes + j * N_NOTES
        for column in range(len(RECORDED)):
            record[at + j, column] = value(row[RECORDED[column]])
        for k in range(record.shape[1] - len(RECORDED)):
            mean = row[(k // LANES) * count * N_NOTES + MEAN]
            record[at + j, len(RECORDED) + k] = slope(mean, k % LANES)


class Results(NamedTuple):
    status: Any
    deviance: Any
    gradient: Any  # its columns say how many slopes are wanted
    information: Any  # filled only if it has rows
    record: Any  # likewise


@kernel
def evaluate_traces(
    phi: Any,
    units: Any,
    conditional: bool,
    results: Results,
    program: Program,
    scales: Any,
    design: Design,
    gamma: int | None,
    density: Formula | None,
    kalman: bool | None,
    scatter: Any,
    log_factorials: Any,
    grid: Grid | None,
    regulation: Formula | None,
    independent: bool | None,
    scratch: Scratch,
) -> None:
    """Fill `results` for each unit at its row of phi.

    The switches stay apart, since numba drops a branch only on an argument that is None. The delay
    is `gamma` or a `density`. The likelihood is `kalman`, with the `scatter` of repeated traces;
    exact, with `log_factorials`; or that of feedback on a `grid`, whose `regulation` is linear if
    None. `independent` turns the moments of any of them into the paper's likelihood.
    """
    status, deviance, gradient, information, record = results
    work, numbers, slopes = scratch
    n_wanted, floor = gradient.shape[1], design.floor
    parameters = duals(numbers, slopes)
    cell = parameters + phi.shape[1]
    # Counters do not begin as a literal 0, for which numba would compile helpers once more.
    recorded, reporting = n_wanted * 0, len(information) > 0 or len(record) > 0
    for row in range(len(phi)):
        unit = units[row]
        if not 0 <= unit < len(design.units):
            raise IndexError("There is no such unit.")
        start, count = design.units[unit, FIRST], design.units[unit, COUNT]
        times, values = design.times[start : start + count], design.values[start : start + count]
        copies, steps, window = design.units[unit, COPIES], count * 0, count * 0
        if grid is not None:
            steps = max(1, math.ceil(times[count - 1] / grid.step - 1e-6)) if count else 0
        size = max(count, steps) + 5
        mean = cell + program.n_quantities
        finished, weights, all_notes = mean + size, mean + 2 * size, mean + 3 * size
        code, total, learns = OK, constant(0.0), conditional and independent is None

        # Each pass gives the slopes by `LANES` columns of phi.
        for first in range(0, max(n_wanted, 1), LANES):
            notes = all_notes + (first // LANES) * count * N_NOTES
            constants = design.constants[unit]
            if not load_cell(program, scales, phi[row], constants, first, parameters, work):
                code = BAD_QUANTITY
                break
            at = times
            if grid is not None:
                at = grid.times[: steps + 3]
                for k in range(steps + 3):
                    at[k] = (k - 0.5) * grid.step - value(cell[LAG])
                delay_mean(gamma, density, parameters, cell, at, mean, finished, work)
                window = memory(cell, grid.step, steps, mean, finished, weights)
                for k in range(steps + 3):
                    at[k] = k * grid.step
            if not delay_mean(gamma, density, parameters, cell, at, mean, finished, work):
                code = BAD_DENSITY
                break

            if kalman is not None:
                noting = reporting or copies > 1 or independent is not None
                total = kalman_deviance(cell, times, values, mean, floor, learns, noting, notes)
                total = total * copies
            if scatter is not None:  # noqa: SIM102 (numba drops only a whole branch)
                if copies > 1:
                    own = scatter[design.units[unit, SCATTER] :]
                    total += scatter_deviance(notes, count, own, weights)
            if log_factorials is not None:
                total = count_deviance(
                    cell, times, values, mean, copies, log_factorials, learns, reporting, notes
                )
                if value(total) == math.inf:
                    code = IMPOSSIBLE
                    break
            if grid is not None:
                total = feedback_deviance(
                    regulation, parameters, cell, times, values, grid.step, steps, mean, weights,
                    window, floor, learns, notes, notes + count * N_NOTES, work,
                )  # fmt: skip
            if independent is not None:  # noqa: SIM102 (numba drops only a whole branch)
                if conditional:
                    total = independent_deviance(values, copies, notes)

            check = value(total)
            for k in range(first, min(n_wanted, first + LANES)):
                gradient[row, k] = slope(total, k - first)
                check += gradient[row, k]
            if not math.isfinite(check):
                code = NOT_FINITE
                break

        status[row], deviance[row] = code, value(total) if code == OK else math.inf
        if code != OK:
            for k in range(n_wanted):
                gradient[row, k] = 0.0
        elif len(information):
            weight = copies if log_factorials is None else 1
            _inform(all_notes, count, weight, scatter, information[row])
        elif len(record):
            _record(all_notes, count, record, recorded)
        recorded += count
