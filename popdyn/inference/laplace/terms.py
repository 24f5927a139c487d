"""Each cell's term of the FOCE objective and its exact gradient, from an evaluation at its mode.

With phi = base + U z, F = deviance + z.z and D = log det(1 + U'IU), the term is F + D at the mode.
Almquist, Leander and Jirstrand 2015, doi:10.1007/s10928-015-9409-1.
"""

import math
from typing import Any

from popdyn.codegen.compiling import helper, inlined, kernel
from popdyn.inference.cells.newton import DECREMENT, HEIGHT, Rows
from popdyn.inference.matrices import factorise_in_z, solve

_TRUSTED_DECREMENT = 0.1


@inlined
def _factorise_curvature(out: Any, spare: Any, u: Any, rows: Rows, row: int) -> bool:
    """F's exact Hessian in z, or the expected one where that is not positive. True if exact."""
    if factorise_in_z(out, spare, u, rows.hessian[row], 1.0, 2.0):
        return True
    factorise_in_z(out, spare, u, rows.information[row], 2.0, 2.0)
    return False


@kernel
def predict_modes(old: Rows, old_u: Any, base: Any, u: Any, z: Any, scratch: Any) -> None:
    """The modes under a new base and U if each deviance were quadratic about its old mode."""
    size, cholesky, pull, offset = len(u), scratch[0], scratch[2, 0], scratch[3, 0]
    for row in range(len(z)):
        exact = _factorise_curvature(cholesky, scratch[1], u, old, row)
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


@helper
def _add_information(
    information: Any, covariance: Any, u: Any, index: Any, total: Any, scratch: Any
) -> None:
    """The term's expected Hessian, as for a linear model, by the medians and by U's entries."""
    size, width = len(u), len(information)
    marginal, spread, turned, both = scratch[4], scratch[5], scratch[6], scratch[7]
    for a in range(size):
        for q in range(width):
            value = 0.0
            for b in range(size):
                value += covariance[a, b] * information[b, q]
            spread[a, q] = value
    for p in range(width):
        for q in range(p + 1):
            value = information[p, q]
            for a in range(size):
                value -= information[p, a] * spread[a, q]
            marginal[p, q] = marginal[q, p] = value
            total[index[p], index[q]] += 2 * value
    for a in range(size):
        for b in range(size):
            value = 0.0
            for c in range(b, size):
                value += marginal[a, c] * u[c, b]
            turned[a, b] = value
    for a in range(size):
        for b in range(size):
            value = 0.0
            for c in range(a, size):
                value += u[c, a] * turned[c, b]
            both[a, b] = value
    first = len(total) - size * size
    for a in range(size):
        for b in range(a + 1):
            for c in range(a + 1):
                for d in range(c + 1 if c < a else b + 1):
                    value = marginal[a, c] * both[b, d] + turned[a, d] * turned[c, b]
                    total[first + a * size + b, first + c * size + d] += 2 * value


@kernel
def cell_terms(
    rows: Rows, u: Any, index: Any, terms: Any, covariances: Any, sums: Any, scratch: Any
) -> None:
    """Fill `terms` with each cell's term, its gradient by base, and its gradient by U.

    `covariances` gets the conditional covariance of each η. `sums` holds a lower triangle of the
    expected Hessian, and an approximate gradient by Ω, and both are added to.
    """
    size, width = len(u), rows.base.shape[1]
    cholesky, spare, gain = scratch[0], scratch[1], scratch[2]
    through, lean = scratch[3, 0], scratch[8, 0]
    expected, by_omega = sums
    for row in range(len(terms)):
        information, term, z = rows.information[row], terms[row], rows.z[row]
        if not (
            rows.numbers[row, HEIGHT] < math.inf
            and factorise_in_z(cholesky, spare, u, information, 1.0, 1.0)
        ):
            term[0] = math.inf
            continue
        inverse_root = 1.0
        for a in range(size):
            inverse_root *= cholesky[a, a]
            for b in range(size):
                gain[a, b] = u[a, b]
            solve(cholesky, gain[a], size)  # U (1 + U'IU)^-1
        term[0] = rows.numbers[row, HEIGHT] - 2 * math.log(inverse_root)
        for p in range(width):
            term[1 + p] = 0.0
        for a in range(size):
            for b in range(size):
                covariance = 0.0
                for c in range(b + 1):
                    covariance += gain[a, c] * u[b, c]
                covariances[row, a, b] = covariance
                for p in range(width):
                    term[1 + p] += covariance * rows.information_slope[row, a, b, p]  # dD/dphi

        # The search stops one small Newton step short of the mode; that step is taken here, to
        # first order. D also moves through the mode, by -H^-1 dD/dz: `through` is the two together.
        exact = _factorise_curvature(cholesky, spare, u, rows, row)
        trusted = 1.0 if rows.numbers[row, DECREMENT] < _TRUSTED_DECREMENT else 0.0
        term[0] -= trusted * min(rows.numbers[row, DECREMENT], _TRUSTED_DECREMENT)
        for b in range(size):
            through[b] = 0.0
            for a in range(b, size):
                through[b] -= u[a, b] * term[1 + a]
            term[0] -= through[b] * trusted * rows.direction[row, b]
        solve(cholesky, through, size)
        for b in range(size):
            through[b] += trusted * rows.direction[row, b]
        for a in range(size):
            lean[a] = 0.0
            for b in range(a + 1):
                lean[a] += u[a, b] * through[b]
        for p in range(width):
            term[1 + p] += rows.gradient[row, p]
            for a in range(size):
                term[1 + p] += lean[a] * (
                    rows.hessian[row, a, p] if exact else 2 * information[a, p]
                )
        for a in range(size):
            for b in range(size):
                value = term[1 + a] * z[b] + rows.gradient[row, a] * through[b]
                for c in range(size):
                    value += 2 * information[a, c] * gain[c, b]
                term[1 + width + a * size + b] = value

        _add_information(information, covariances[row], u, index[row], expected, scratch)
        for a in range(size):
            for b in range(size):
                pull = rows.gradient[row, a] * rows.gradient[row, b]
                by_omega[a, b] += scratch[4, a, b] - 0.25 * pull
