"""The posterior of a population and its cells, in coordinates where it is near a standard normal.

A position is (y, u). The population has the scores x = warp(centre + root y). Medians and log
spreads are tabulated functions of their scores, whose prior is standard normal. Row a of Ω's
factor U is the spread times the unit vector along (sinh x_a0, ..., sinh x_a(a-1), 1).

A warp is knee + width log(softplus(.)), or nothing if its width is zero. It softens the wall that
a likelihood has on logs where the data allow any value from zero up to some limit.

A unit's log-likelihood is near a quadratic, its *site*: -η'Jη / 2 + h'η, where h falls linearly
with the medians. With J + Ω⁻¹ = L L', its η is L⁻ᵀ (L⁻¹ h + u). That is the centred form where a
cell's data are strong and the non-centred one where they are weak, so neither has a funnel. The
sites only choose the coordinates: the density uses the true likelihood.
"""

import math
from typing import NamedTuple

from popdyn.arrays import Floats, Integers
from popdyn.codegen.compiling import helper, inlined, kernel

TABLE_EDGE, TABLE_STEP = 30.0, 0.05

# Rows of the scratch vectors, and the scratch matrices.
SCORES, SLOPES, MEDIANS, SPREADS, BY_SCORES, BY_MEDIANS = range(6)
PULL, SHIFT, ETA, BY_ETA, BY_U, BY_LENGTH, WARP_SLOPES, BY_WARP = range(6, 14)
# Of a gamma population, in the order of its tables: three values, and their slopes.
LOG_SHAPE, LOG_MEDIAN, LOG_PEAK, LOG_SHAPE_SLOPE, LOG_MEDIAN_SLOPE, LOG_PEAK_SLOPE = range(14, 20)
N_ROWS = 20
FACTOR, INVERSE, PRECISION, CHOLESKY, WHITENER, BY_PRECISION, SPARE, OTHER, N_MATRICES = range(9)


class Hierarchy(NamedTuple):
    """With M medians of which F are free, V varying among P columns of phi, and N units."""

    # By score: F medians and V log spreads. A gamma population adds V each of the log shape,
    # the log of median / mean, and the log density of η at the mean.
    tables: Floats
    medians: Floats  # M, of which the fixed ones are used
    free: Integers  # F positions among the medians
    pairs: Integers  # the row and column of each free entry below U's diagonal
    powers: Floats  # V: the prior of a row of correlations is its diagonal entry to this power
    design: Integers  # N by P: each unit's medians
    centre: Floats
    root: Floats
    warps: Floats  # by score: knee and width
    pulls: Floats  # N by V: h where the medians are zero
    information: Floats  # N by V by P: J, and how h falls with the medians


@helper
def _look_up(table: Floats, score: float) -> tuple[float, float]:
    """A value and its slope, by a Catmull-Rom spline that goes on straight beyond its ends."""
    place = (score + TABLE_EDGE) / TABLE_STEP
    inside = min(place, len(table) - 3.0) if place > 1 else 1.0
    k = int(inside)
    t, rise = inside - k, table[k + 1] - table[k]
    left, right = 0.5 * (table[k + 1] - table[k - 1]), 0.5 * (table[k + 2] - table[k])
    square, cube = 3 * rise - 2 * left - right, left + right - 2 * rise
    slope = left + t * (2 * square + 3 * t * cube)
    value = table[k] + t * (left + t * (square + t * cube))
    return value + slope * (place - inside), slope / TABLE_STEP


@helper
def _invert_lower(lower: Floats, out: Floats, size: int) -> None:
    for a in range(size):
        out[a, a] = 1 / lower[a, a]
        for b in range(a):
            total = 0.0
            for k in range(b, a):
                total -= lower[a, k] * out[k, b]
            out[a, b], out[b, a] = total * out[a, a], 0.0


@helper
def _product(left: Floats, right: Floats, out: Floats, size: int) -> None:
    """left' right."""
    for a in range(size):
        for b in range(size):
            total = 0.0
            for k in range(size):
                total += left[k, a] * right[k, b]
            out[a, b] = total


@helper
def _set_population(h: Hierarchy, position: Floats, rows: Floats, matrices: Floats) -> None:
    """The scores, the medians, U, its inverse and Ω⁻¹."""
    count, size, factor = len(h.free), len(h.powers), matrices[FACTOR]
    for i in range(len(h.centre)):
        total = h.centre[i]
        for j in range(len(h.centre)):
            total += h.root[i, j] * position[j]
        rows[SCORES, i], rows[WARP_SLOPES, i], rows[BY_WARP, i] = total, 1.0, 0.0
        if h.warps[i, 1]:
            soft = max(total, 0.0) + math.log1p(math.exp(-abs(total)))
            logistic = 1 / (1 + math.exp(-total))
            rows[SCORES, i] = h.warps[i, 0] + h.warps[i, 1] * math.log(soft)
            rows[WARP_SLOPES, i] = h.warps[i, 1] * logistic / soft
            rows[BY_WARP, i] = 1 - logistic - logistic / soft  # of the slope's logarithm
    for m in range(len(h.medians)):
        rows[MEDIANS, m] = h.medians[m]
    for i in range(count):
        rows[MEDIANS, h.free[i]], rows[SLOPES, i] = _look_up(h.tables[i], rows[SCORES, i])
    for a in range(size):
        for b in range(size):
            factor[a, b] = a == b
    for k in range(len(h.pairs)):
        factor[h.pairs[k, 0], h.pairs[k, 1]] = math.sinh(rows[SCORES, count + size + k])
    for a in range(size):
        value, rows[SLOPES, count + a] = _look_up(h.tables[count + a], rows[SCORES, count + a])
        rows[SPREADS, a], length = math.exp(value), 0.0
        for b in range(a + 1):
            length += factor[a, b] ** 2
        for b in range(a + 1):
            factor[a, b] *= rows[SPREADS, a] / math.sqrt(length)
    _invert_lower(factor, matrices[INVERSE], size)
    _product(matrices[INVERSE], matrices[INVERSE], matrices[PRECISION], size)


@inlined
def _set_unit(h: Hierarchy, unit: int, u: Floats, rows: Floats, matrices: Floats) -> None:
    """L, its inverse, L⁻¹ h and η."""
    size, lower, whitener = len(h.powers), matrices[CHOLESKY], matrices[WHITENER]
    for a in range(size):
        total = h.pulls[unit, a]
        for p in range(h.design.shape[1]):
            total -= h.information[unit, a, p] * rows[MEDIANS, h.design[unit, p]]
        rows[PULL, a] = total
        for b in range(a + 1):
            total = h.information[unit, a, b] + matrices[PRECISION, a, b]
            for k in range(b):
                total -= lower[a, k] * lower[b, k]
            lower[a, b] = math.sqrt(total) if a == b else total / lower[b, b]
    _invert_lower(lower, whitener, size)
    for a in range(size):
        total = 0.0
        for b in range(a + 1):
            total += whitener[a, b] * rows[PULL, b]
        rows[SHIFT, a] = total
    for b in range(size):
        total = 0.0
        for a in range(b, size):
            total += whitener[a, b] * (rows[SHIFT, a] + u[a])
        rows[ETA, b] = total


@helper
def place(h: Hierarchy, position: Floats, phi: Floats, rows: Floats, matrices: Floats) -> None:
    """Each unit's row of phi at a position."""
    size = len(h.powers)
    _set_population(h, position, rows, matrices)
    for unit in range(len(h.design)):
        _set_unit(h, unit, position[len(h.centre) + unit * size :], rows, matrices)
        for p in range(h.design.shape[1]):
            phi[unit, p] = rows[MEDIANS, h.design[unit, p]] + (rows[ETA, p] if p < size else 0.0)


@kernel
def locate(
    h: Hierarchy, positions: Floats, theta: Floats, phi: Floats, rows: Floats, matrices: Floats
) -> None:
    """For each position, θ and each unit's phi."""
    count, size = len(h.medians), len(h.powers)
    for k in range(len(positions)):
        place(h, positions[k], phi[k], rows, matrices)
        for m in range(count):
            theta[k, m] = rows[MEDIANS, m]
        for a in range(size):
            for b in range(size):
                theta[k, count + a * size + b] = matrices[FACTOR, a, b]


@inlined
def _normal_effects(size: int, rows: Floats, matrices: Floats) -> float:
    """The log density of η, without the determinant that all units share."""
    density = 0.0
    for a in range(size):
        total = 0.0
        for b in range(size):
            total -= matrices[PRECISION, a, b] * rows[ETA, b]
            matrices[BY_PRECISION, a, b] -= 0.5 * rows[ETA, a] * rows[ETA, b]
        rows[BY_ETA, a] = total
        density += 0.5 * total * rows[ETA, a]
    return density


@inlined
def _gamma_effects(count: int, size: int, rows: Floats) -> float:
    density = 0.0
    for a in range(size):
        shape, ratio = math.exp(rows[LOG_SHAPE, a]), rows[ETA, a] + rows[LOG_MEDIAN, a]
        rows[BY_ETA, a] = -shape * math.expm1(ratio)
        fall = shape * ratio + rows[BY_ETA, a]
        density += rows[LOG_PEAK, a] + fall
        rows[BY_SCORES, count + a] += (
            fall * rows[LOG_SHAPE_SLOPE, a]
            + rows[BY_ETA, a] * rows[LOG_MEDIAN_SLOPE, a]
            + rows[LOG_PEAK_SLOPE, a]
        )
    return density


@inlined
def _carry_back_site(h: Hierarchy, unit: int, u: Floats, rows: Floats, matrices: Floats) -> float:
    """Carry the gradient by η back to u, the medians and Ω⁻¹. Returns log |dη / du|."""
    size, whitener, spare, volume = len(h.powers), matrices[WHITENER], matrices[SPARE], 1.0
    for a in range(size):
        total = 0.0
        for b in range(a + 1):
            total += whitener[a, b] * rows[BY_ETA, b]
        rows[BY_U, a] = total
        volume *= whitener[a, a]
    for b in range(size):
        total = 0.0
        for a in range(b, size):
            total += whitener[a, b] * rows[BY_U, a]
        for p in range(h.design.shape[1]):
            rows[BY_MEDIANS, h.design[unit, p]] -= total * h.information[unit, b, p]
        # The gradient by L L' is -L⁻ᵀ S L⁻¹: the mean's part, the factor's, and the volume's.
        for a in range(size):
            spare[a, b] = rows[SHIFT, a] * rows[BY_U, b] + (u[a] * rows[BY_U, b] if a > b else 0.0)
        spare[b, b] += 0.5 * (u[b] * rows[BY_U, b] + 1)
    _product(spare, whitener, matrices[OTHER], size)
    _product(whitener, matrices[OTHER], spare, size)
    for a in range(size):
        for b in range(size):
            matrices[BY_PRECISION, a, b] -= spare[a, b]
    return math.log(volume)


@inlined
def _carry_back_omega(h: Hierarchy, normal_units: int, rows: Floats, matrices: Floats) -> float:
    """Carry the gradient by Ω⁻¹ back to the scores. Returns the terms that U alone sets."""
    count, size, density = len(h.free), len(h.powers), 0.0
    factor, spare, by_factor = matrices[FACTOR], matrices[SPARE], matrices[OTHER]
    for a in range(size):
        for b in range(size):
            by_factor[a, b] = -matrices[BY_PRECISION, a, b] - matrices[BY_PRECISION, b, a]
    _product(by_factor, matrices[PRECISION], spare, size)
    _product(spare, matrices[PRECISION], matrices[BY_PRECISION], size)
    _product(matrices[BY_PRECISION], factor, by_factor, size)
    for a in range(size):
        power = h.powers[a] - normal_units
        density += power * math.log(factor[a, a]) - h.powers[a] * math.log(rows[SPREADS, a])
        total = power
        for b in range(a + 1):
            total += by_factor[a, b] * factor[a, b]
        rows[BY_LENGTH, a] = total  # by the log of the whole row's length
        rows[BY_SCORES, count + a] += (total - h.powers[a]) * rows[SLOPES, count + a]
    for k in range(len(h.pairs)):
        a, b, score = h.pairs[k, 0], h.pairs[k, 1], rows[SCORES, count + size + k]
        by_entry = by_factor[a, b] - rows[BY_LENGTH, a] * factor[a, b] / rows[SPREADS, a] ** 2
        density += math.log(math.cosh(score))
        rows[BY_SCORES, count + size + k] = (
            math.tanh(score) + math.cosh(score) * factor[a, a] * by_entry
        )
    return density


@helper
def log_density(
    h: Hierarchy,
    position: Floats,
    deviance: Floats,
    slopes: Floats,
    out: Floats,
    rows: Floats,
    matrices: Floats,
) -> float:
    """From each unit's deviance and its slopes by phi, up to a constant. `out` is its gradient."""
    count, size, first, density = len(h.free), len(h.powers), len(h.centre), 0.0
    gamma = len(h.tables) > count + size
    _set_population(h, position, rows, matrices)
    for i in range(rows.shape[1]):
        rows[BY_SCORES, i] = rows[BY_MEDIANS, i] = 0.0
    for a in range(size):
        for b in range(size):
            matrices[BY_PRECISION, a, b] = 0.0
        for k in range(3 if gamma else 0):
            table, score = h.tables[count + (k + 1) * size + a], rows[SCORES, count + a]
            rows[LOG_SHAPE + k, a], rows[LOG_SHAPE_SLOPE + k, a] = _look_up(table, score)

    for unit in range(len(h.design)):
        u = position[first + unit * size :]
        _set_unit(h, unit, u, rows, matrices)
        density -= 0.5 * deviance[unit]
        if gamma:
            density += _gamma_effects(count, size, rows)
        else:
            density += _normal_effects(size, rows, matrices)
        for p in range(h.design.shape[1]):
            rows[BY_MEDIANS, h.design[unit, p]] -= 0.5 * slopes[unit, p]
        for a in range(size):
            rows[BY_ETA, a] -= 0.5 * slopes[unit, a]
        density += _carry_back_site(h, unit, u, rows, matrices)
        for a in range(size):
            out[first + unit * size + a] = rows[BY_U, a]

    density += _carry_back_omega(h, 0 if gamma else len(h.design), rows, matrices)
    for i in range(count):
        rows[BY_SCORES, i] = rows[BY_MEDIANS, h.free[i]] * rows[SLOPES, i]
    for i in range(count + size):
        density -= 0.5 * rows[SCORES, i] ** 2
        rows[BY_SCORES, i] -= rows[SCORES, i]
    for i in range(first):
        density += math.log(abs(rows[WARP_SLOPES, i]))
        rows[BY_SCORES, i] = rows[BY_SCORES, i] * rows[WARP_SLOPES, i] + rows[BY_WARP, i]
    for j in range(first):
        total = 0.0
        for i in range(first):
            total += h.root[i, j] * rows[BY_SCORES, i]
        out[j] = total
    return density
