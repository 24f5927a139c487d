"""Derivatives by a cell's phi and by U, carried back to θ. `index` is that of the Design."""

import numpy as np

from popdyn.arrays import Floats, Integers
from popdyn.codegen.compiling import helper, inlined


@inlined
def add_gradient(by_phi: Floats, by_factor: Floats, index: Integers, total: Floats) -> None:
    """Add one cell's gradient to a total by θ."""
    size = len(by_factor)
    for p in range(len(index)):
        total[index[p]] += by_phi[p]
    for a in range(size):
        for b in range(size):
            total[len(total) - size * size + a * size + b] += by_factor[a, b]


@helper
def add_information(
    information: Floats,
    covariance: Floats,
    u: Floats,
    index: Integers,
    total: Floats,
    marginal: Floats,
    work: Floats,
) -> None:
    """Add one cell's expected Hessian, as for a linear model, to a lower triangle by θ.

    `marginal` gets the information on its medians, with η integrated out. `work` is three matrices.
    """
    size, width = len(u), len(information)
    product, marginal_u, u_marginal_u = work[0], work[1], work[2]
    for a in range(size):
        for q in range(width):
            value = 0.0
            for b in range(size):
                value += covariance[a, b] * information[b, q]
            product[a, q] = value
    for p in range(width):
        for q in range(p + 1):
            value = information[p, q]
            for a in range(size):
                value -= information[p, a] * product[a, q]
            marginal[p, q] = marginal[q, p] = value
            total[index[p], index[q]] += 2 * value
    for a in range(size):
        for b in range(size):
            value = 0.0
            for c in range(b, size):
                value += marginal[a, c] * u[c, b]
            marginal_u[a, b] = value
    for a in range(size):
        for b in range(size):
            value = 0.0
            for c in range(a, size):
                value += u[c, a] * marginal_u[c, b]
            u_marginal_u[a, b] = value
    first = len(total) - size * size
    for a in range(size):
        for b in range(a + 1):
            for c in range(a + 1):
                for d in range(c + 1 if c < a else b + 1):
                    value = (
                        marginal[a, c] * u_marginal_u[b, d] + marginal_u[a, d] * marginal_u[c, b]
                    )
                    total[first + a * size + b, first + c * size + d] += 2 * value


def add_factor_curvature(hessian: Floats, by_omega: Floats) -> None:
    """Add to a Hessian by θ what Ω = U U' makes of a gradient by Ω."""
    size = len(by_omega)
    first = len(hessian) - size * size
    for column in range(size):
        hessian[first + column :: size, first + column :: size] += 2 * by_omega


def cell_gradients(by_phi: Floats, by_factor: Floats, index: Integers, n_medians: int) -> Floats:
    """A row by θ for each cell."""
    by_median = np.zeros((len(index), n_medians))
    np.put_along_axis(by_median, index, by_phi, axis=1)
    return np.hstack([by_median, by_factor.reshape(len(index), by_factor.shape[1] ** 2)])


def cell_hessians(
    information: Floats, covariances: Floats, u: Floats, index: Integers, n_medians: int
) -> tuple[Integers, Floats]:
    """The entries of θ that each cell bears on, and what `add_information` adds for those."""
    size, width = len(u), index.shape[1]
    a, b = np.tril_indices(size)
    entries = np.hstack([index, np.tile(n_medians + a * size + b, (len(index), 1))])
    marginal = information - information[..., :size] @ covariances @ information[:, :size]
    marginal_u = marginal[:, :size, :size] @ u
    hessians = np.zeros((*entries.shape, entries.shape[1]))
    hessians[:, :width, :width] = 2 * marginal
    hessians[:, width:, width:] = 2 * (
        marginal[:, a[:, None], a] * (u.T @ marginal_u)[:, b[:, None], b]
        + marginal_u[:, a[:, None], b] * marginal_u[:, a, b[:, None]]
    )
    return entries, hessians
