"""Each cell's term of the FOCE objective and its exact gradient, from an evaluation at its mode.

With phi = base + U z, F = deviance + z.z and D = log det(1 + U'IU), the term is F + D at the mode.
Almquist, Leander and Jirstrand 2015, doi:10.1007/s10928-015-9409-1.
"""

import math
from typing import NamedTuple

from popdyn.arrays import Floats, Integers
from popdyn.codegen.compiling import inlined, kernel
from popdyn.inference.cells.newton import CHOLESKY, COST, DECREMENT, SPARE, Rows
from popdyn.inference.matrices import factorise_in_z, solve
from popdyn.population.derivatives import add_gradient, add_information

_TRUSTED_DECREMENT = 0.1
# Further matrices of the scratch array. The last is the first of three.
_GAIN, _Z_STEP, _ETA_STEP, _MARGINAL, _WORK = range(2, 7)


class Terms(NamedTuple):
    """The first four have an entry for each cell. The others are sums over the cells."""

    values: Floats
    by_phi: Floats
    by_factor: Floats
    covariances: Floats  # of η, given the cell's data
    gradient: Floats  # by θ
    expected: Floats  # a lower triangle of the expected Hessian by θ
    by_omega: Floats  # an approximate gradient by Ω


@inlined
def _factorise_curvature(out: Floats, spare: Floats, u: Floats, rows: Rows, row: int) -> bool:
    """F's exact Hessian in z, or the expected one where that is not positive. True if exact."""
    if factorise_in_z(out, spare, u, rows.hessian[row], 1.0, 2.0):
        return True
    factorise_in_z(out, spare, u, rows.information[row], 2.0, 2.0)
    return False


@kernel
def predict_modes(
    old: Rows, old_u: Floats, base: Floats, u: Floats, z: Floats, scratch: Floats
) -> None:
    """The modes under a new base and U if each deviance were quadratic about its old mode."""
    size, cholesky = len(u), scratch[CHOLESKY]
    pull, offset = scratch[_Z_STEP, 0], scratch[_ETA_STEP, 0]
    for row in range(len(z)):
        exact = _factorise_curvature(cholesky, scratch[SPARE], u, old, row)
        for p in range(base.shape[1]):
            offset[p] = base[row, p] - old.base[row, p]
        for a in range(size):
            for b in range(a + 1):
                offset[a] -= old_u[a, b] * old.z[row, b]
        for a in range(size):
            pull[a] = old.gradient[row, a]
            for p in range(base.shape[1]):
                curvature = old.hessian[row, a, p] if exact else 2 * old.information[row, a, p]
                pull[a] += curvature * offset[p]
        for b in range(size):
            total = 0.0
            for a in range(b, size):
                total -= u[a, b] * pull[a]
            z[row, b] = total
        solve(cholesky, z[row], size)


@kernel
def cell_terms(rows: Rows, u: Floats, index: Integers, terms: Terms, scratch: Floats) -> float:
    """Fill `terms`, which start as zeros, and return the sum of their values."""
    size, width, total = len(u), rows.base.shape[1], 0.0
    cholesky, spare, gain = scratch[CHOLESKY], scratch[SPARE], scratch[_GAIN]
    z_step, eta_step = scratch[_Z_STEP, 0], scratch[_ETA_STEP, 0]
    marginal, work = scratch[_MARGINAL], scratch[_WORK:]
    for row in range(len(terms.values)):
        information, z, covariances = rows.information[row], rows.z[row], terms.covariances[row]
        by_phi, by_factor = terms.by_phi[row], terms.by_factor[row]
        if not (
            rows.numbers[row, COST] < math.inf
            and factorise_in_z(cholesky, spare, u, information, 1.0, 1.0)
        ):
            terms.values[row] = total = math.inf
            continue
        inverse_root = 1.0
        for a in range(size):
            inverse_root *= cholesky[a, a]
            for b in range(size):
                gain[a, b] = u[a, b]
            solve(cholesky, gain[a], size)  # U (1 + U'IU)^-1
        term = rows.numbers[row, COST] - 2 * math.log(inverse_root)
        for a in range(size):
            for b in range(size):
                covariance = 0.0
                for c in range(b + 1):
                    covariance += gain[a, c] * u[b, c]
                covariances[a, b] = covariance
                for p in range(width):
                    by_phi[p] += covariance * rows.information_slope[row, a, b, p]  # dD/dphi

        # The search stops one small Newton step short of the mode; that step is taken here, to
        # first order. D also moves through the mode, by -H^-1 dD/dz: `z_step` is the two together.
        exact = _factorise_curvature(cholesky, spare, u, rows, row)
        trusted = 1.0 if rows.numbers[row, DECREMENT] < _TRUSTED_DECREMENT else 0.0
        term -= trusted * min(rows.numbers[row, DECREMENT], _TRUSTED_DECREMENT)
        for b in range(size):
            z_step[b] = 0.0
            for a in range(b, size):
                z_step[b] -= u[a, b] * by_phi[a]
            term -= z_step[b] * trusted * rows.direction[row, b]
        solve(cholesky, z_step, size)
        for b in range(size):
            z_step[b] += trusted * rows.direction[row, b]
        for a in range(size):
            eta_step[a] = 0.0
            for b in range(a + 1):
                eta_step[a] += u[a, b] * z_step[b]
        for p in range(width):
            by_phi[p] += rows.gradient[row, p]
            for a in range(size):
                by_phi[p] += eta_step[a] * (
                    rows.hessian[row, a, p] if exact else 2 * information[a, p]
                )
        for a in range(size):
            for b in range(size):
                value = by_phi[a] * z[b] + rows.gradient[row, a] * z_step[b]
                for c in range(size):
                    value += 2 * information[a, c] * gain[c, b]
                by_factor[a, b] = value

        terms.values[row] = term
        total += term
        add_gradient(by_phi, by_factor, index[row], terms.gradient)
        add_information(information, covariances, u, index[row], terms.expected, marginal, work)
        for a in range(size):
            for b in range(size):
                pull = rows.gradient[row, a] * rows.gradient[row, b]
                terms.by_omega[a, b] += marginal[a, b] - 0.25 * pull
    return total
