"""The deviance of `filters` and its gradient alone, for a sampler: a cell a lane, in reverse mode.

It covers a gamma delay without feedback. A name that begins with `by_` is the derivative of the
deviance by that quantity. `gamma_lanes` has the first rows of each observation.
"""

import math
from typing import Any

import numpy as np

from popdyn.codegen.compiling import helper, inlined, kernel
from popdyn.codegen.lanes import LANES, absolute, call, load, positive, root, store, where
from popdyn.residuals.birth_death.kernels.filters import LOG_TWO_PI
from popdyn.residuals.birth_death.kernels.gamma_lanes import (
    BY_DEATH,
    BY_SHAPE,
    BY_STEP,
    LARGEST_SHAPE,
    MEAN,
    N_ROWS,
    SPARE_ROWS,
    TIME,
    Functions,
    gamma_means,
    logarithm,
    surviving,
)
from popdyn.residuals.birth_death.kernels.traces import (
    COPIES,
    COUNT,
    DEATH,
    FIRST,
    LINEAR,
    LOG,
    N_VARIABLES,
    OFFSET,
    PER_MOLECULE,
    RATE,
    SD,
    SHAPE,
    STEP_TIME,
    Design,
    Program,
)

_VALUE, _COPIES, _DECAY, _SHIFT, _KNOWN, _PRECISION, _GAIN = range(N_ROWS, N_ROWS + 7)
# For repeated traces: the guess of a deviation is fading * the last guess + taking * the last one.
_FADING, _TAKING, _REACH, _BY_SQUARE, _BY_FADING, _BY_TAKING, _BY_VARIANCE = range(
    N_ROWS + 7, N_ROWS + 14
)
_N_USED = OFFSET + 1  # of a cell's quantities
_FORGOTTEN = 1e-12


def rows_needed(functions: Functions, n_parameters: int, count: int, pooled: bool) -> int:
    first = functions.spare + SPARE_ROWS + 2 * _N_USED + n_parameters + 1
    return first + (count + 1) * (_GAIN + 1 + pooled * (_BY_VARIANCE - _GAIN))


@inlined
def _add(work: Any, row: int, more: Any) -> None:
    store(work, row, load(work, row) + more)


@helper
def _gather(
    design: Design, unit: int, lane: int, work: Any, first: int, stride: int, longest: Any
) -> None:
    """A short trace is filled up with observations that count for nothing."""
    start, count, time = design.units[unit, FIRST], design.units[unit, COUNT], 0.0
    times, values = design.times[start : start + count], design.values[start : start + count]
    copies, column = float(design.units[unit, COPIES]), work[first:, lane]
    for j in range(count):
        time = times[j]
        column[j * stride + TIME], column[j * stride + _VALUE] = time, values[j]
        column[j * stride + _COPIES] = copies
    for j in range(count, longest):
        column[j * stride + TIME], column[j * stride + _VALUE] = time, 0.0
        column[j * stride + _COPIES] = 0.0


@helper
def _forward(
    functions: Functions, work: Any, cell: int, floor: float, first: int, stride: int, count: int
) -> Any:
    rate, sd, offset = load(work, cell + RATE), load(work, cell + SD), load(work, cell + OFFSET)
    signal, unit = load(work, cell + PER_MOLECULE), 1 / (floor * floor)
    deviance = shift = known = reached = zero = where(rate, 0.0, 0.0)
    copies, product, a, span = load(work, first + _COPIES), zero + 1.0, zero + 1.0, zero
    for j in range(count):
        row = first + j * stride
        time, weight = load(work, row + TIME), load(work, row + _COPIES)
        if positive(absolute(time - reached - span)):
            span = time - reached
            a = surviving(functions, work, load(work, cell + DEATH), span)
        mu, shift, known, reached = rate * load(work, row + MEAN), a * shift, a * a * known, time
        uncertainty = signal * mu - known
        total = (uncertainty + sd * sd) * unit
        variance = root(total * total + 1.0)  # in units of the floor, so that it is at least one
        precision, error = unit / variance, load(work, row + _VALUE) - mu - offset - shift
        gain = where(weight, uncertainty * precision, 0.0)
        store(work, row + _DECAY, a)
        store(work, row + _SHIFT, shift)
        store(work, row + _KNOWN, known)
        store(work, row + _PRECISION, precision)
        store(work, row + _GAIN, gain)
        deviance = deviance + weight * (error * error * precision + (LOG_TWO_PI - math.log(unit)))
        shift, known = shift + gain * error, known + gain * uncertainty
        product = product * where(weight, variance, 1.0)
        if j % 16 == 15 or j == count - 1:
            deviance = deviance + copies * logarithm(functions, work, product)
            product = zero + 1.0
    return deviance


@helper
def _scatter(work: Any, scatter: Any, first: int, stride: int, count: int) -> Any:
    """`filters.scatter_deviance`, with its derivatives by the filter's weights and variances."""
    total = by_square = later = zero = where(load(work, first), 0.0, 0.0)
    for j in range(count, -1, -1):
        row, fading, taking = first + j * stride, zero, zero
        if 0 < j < count:
            taking = load(work, row + _DECAY) * load(work, row - stride + _GAIN)
            fading = load(work, row + _DECAY) - taking
        if j < count:
            by_square = load(work, row + _PRECISION) + later * later * by_square
        later = fading
        store(work, row + _FADING, fading)
        store(work, row + _TAKING, taking)
        store(work, row + _BY_SQUARE, by_square)
    square = cross = zero
    oldest, before = 1, 0.0
    for j in range(count):
        row, after = first + j * stride, first + (j + 1) * stride
        fading, taking = load(work, row + _FADING), load(work, row + _TAKING)
        precision = load(work, row + _PRECISION)
        with_fading, with_taking = (
            fading * square + taking * cross,
            fading * cross + taking * before,
        )
        square = fading * with_fading + taking * with_taking
        store(work, row + _BY_FADING, 2.0 * load(work, row + _BY_SQUARE) * with_fading)
        store(work, row + _BY_TAKING, 2.0 * load(work, row + _BY_SQUARE) * with_taking)
        by_cross = load(work, after + _FADING) * load(work, after + _TAKING)
        by_cross, cross = 2.0 * (by_cross * load(work, after + _BY_SQUARE) - precision), zero
        entries = scatter[j * count : j * count + j + 1]
        for k in range(oldest, j + 1):
            # The reach is how much of the guess at k is still in the guess at j.
            at, entry = first + k * stride, entries[k - 1]
            reach = load(work, at + _REACH) * fading if k < j else zero + 1.0
            reach = where(reach - _FORGOTTEN, reach, 0.0)
            store(work, at + _REACH, reach)
            _add(work, at + _BY_FADING, by_cross * reach * cross)
            _add(work, at + _BY_TAKING, by_cross * reach * entry)
            fresh = load(work, at + _TAKING) * entry
            cross = where(reach, load(work, at + _FADING), 0.0) * cross + where(reach, fresh, 0.0)
        while oldest < j and not positive(load(work, first + oldest * stride + _REACH)):
            oldest += 1
        before = entries[j]
        errors = (before - 2.0 * cross + square) * precision
        store(work, row + _BY_VARIANCE, zero - errors * precision)
        total = total + errors
    return total


@helper
def _backward(work: Any, cell: int, pooled: bool, first: int, stride: int, count: int) -> None:
    """Leaves the derivative by each quantity in the rows after the cell's."""
    rate, sd, offset = load(work, cell + RATE), load(work, cell + SD), load(work, cell + OFFSET)
    signal, by = load(work, cell + PER_MOLECULE), cell + _N_USED
    by_shift = by_known = by_gain = zero = where(rate, 0.0, 0.0)
    for quantity in range(_N_USED):
        store(work, by + quantity, zero)
    for row in range(first + (count - 1) * stride, first - 1, -stride):
        a, gain = load(work, row + _DECAY), load(work, row + _GAIN)
        shift, known = load(work, row + _SHIFT), load(work, row + _KNOWN)
        precision, weight = load(work, row + _PRECISION), load(work, row + _COPIES)
        mu = rate * load(work, row + MEAN)
        uncertainty, error = signal * mu - known, load(work, row + _VALUE) - mu - offset - shift
        by_gain = (by_gain + by_shift * error + by_known * uncertainty) * precision
        pull = error * precision
        by_error = by_shift * gain + 2.0 * weight * pull
        by_variance = weight * (precision - pull * pull) - by_gain * gain
        if pooled:
            by_variance = by_variance + load(work, row + _BY_VARIANCE)
        by_noise = by_variance * (uncertainty + sd * sd) * precision
        by_uncertainty = by_known * gain + by_gain + by_noise
        by_mu = by_uncertainty * signal - by_error
        by_shift, by_known = by_shift - by_error, by_known - by_uncertainty
        by_log_decay, by_gain = by_shift * shift + 2.0 * by_known * known, zero
        if pooled:
            by_fading, by_taking = load(work, row + _BY_FADING), load(work, row + _BY_TAKING)
            by_log_decay = by_log_decay + by_fading * load(work, row + _FADING)
            by_log_decay = by_log_decay + by_taking * load(work, row + _TAKING)
            by_gain = a * (by_taking - by_fading)
        by_shift, by_known, by_mean = a * by_shift, a * a * by_known, by_mu * rate
        span = load(work, row + TIME) - load(work, row - stride + TIME) if row > first else zero
        _add(work, by + RATE, by_mu * load(work, row + MEAN))
        _add(work, by + DEATH, by_mean * load(work, row + BY_DEATH) - span * by_log_decay)
        _add(work, by + SHAPE, by_mean * load(work, row + BY_SHAPE))
        _add(work, by + STEP_TIME, by_mean * load(work, row + BY_STEP))
        _add(work, by + PER_MOLECULE, by_uncertainty * mu)
        _add(work, by + SD, 2.0 * sd * by_noise)
        _add(work, by + OFFSET, zero - by_error)


@kernel
def lane_gradients(
    phi: Any,
    units: Any,
    deviance: Any,
    gradient: Any,
    program: Program,
    scales: Any,
    design: Design,
    scatter: Any,
    functions: Functions,
    work: Any,
) -> int:
    """Returns the number of rows that it does not cover, whose deviance it leaves as NaN.

    A `scatter` that is not empty is that of the design's only unit.
    """
    size, pooled, uncovered = phi.shape[1], len(scatter) > 0, 0
    inputs, cell = program.source + N_VARIABLES, functions.spare + SPARE_ROWS
    results = cell + 2 * _N_USED  # a row for each column of phi, and the deviance
    first, stride = results + size + 1, _GAIN + 1 + pooled * (_BY_VARIANCE - _GAIN)
    for block in range(0, len(phi), LANES):
        # Not a literal 1, for which numba would compile each helper once more.
        used, count = min(LANES, len(phi) - block), np.int64(1)
        for unit in units[block : block + used]:
            if not 0 <= unit < len(design.units):
                raise IndexError("There is no such unit.")
            count = max(count, design.units[unit, COUNT])
        for lane in range(LANES):
            row = block + (lane if lane < used else 0)
            for k in range(size):
                natural, rate = phi[row, k], 1.0
                if scales[k] == LOG:
                    natural = rate = math.exp(natural)
                elif scales[k] != LINEAR:
                    natural = 1 / (1 + math.exp(-natural))
                    rate = natural * (1 - natural)
                work[inputs + k, lane], work[results + k, lane] = natural, rate
            for k in range(design.constants.shape[1]):
                work[inputs + size + k, lane] = design.constants[units[row], k]
            _gather(design, units[row], lane, work, first, stride, count)
        call(work, program.address, program.source, program.target)
        for quantity in range(_N_USED):
            store(work, cell + quantity, load(work, program.target + quantity * (size + 1)))

        n, step = load(work, cell + SHAPE), load(work, cell + STEP_TIME)
        gamma_means(functions, work, n, step, load(work, cell + DEATH), first, stride, count)
        total = _forward(functions, work, cell, design.floor, first, stride, count)
        if pooled:
            total = total + _scatter(work, scatter, first, stride, count)
        _backward(work, cell, pooled, first, stride, count)
        store(work, results + size, total)
        for k in range(size):
            total = where(total, 0.0, 0.0)
            for quantity in range(_N_USED):
                slope = load(work, program.target + quantity * (size + 1) + 1 + k)
                total = total + load(work, cell + _N_USED + quantity) * slope
            store(work, results + k, total * load(work, results + k))

        for lane in range(used):
            own, check = work[cell : cell + _N_USED, lane], work[results + size, lane]
            deviance[block + lane] = check
            for k in range(size):
                gradient[block + lane, k] = work[results + k, lane]
                check += work[results + k, lane]
            covered = 0 < own[SHAPE] <= LARGEST_SHAPE and 0 <= own[DEATH] * own[STEP_TIME] <= 2
            covered &= own[RATE] >= 0 and own[STEP_TIME] > 0 and own[PER_MOLECULE] > 0
            if not (covered and math.isfinite(check)):
                deviance[block + lane], uncovered = math.nan, uncovered + 1
    return uncovered
