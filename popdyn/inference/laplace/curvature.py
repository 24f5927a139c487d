"""The observed Hessian, from differences of the exact gradient, and the covariance it gives."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from popdyn.arrays import Floats
from popdyn.inference.laplace.objective import Objective, Point

FLAT = 0.02  # a curvature along the basis that counts as none
_WIDEST = 3.0  # a direction of the basis, in log units
_STEP = 2e-3
_WIDE_STEPS = 0.1, -0.1, 0.25, -0.25
_ASYMMETRY = 0.05
_UNINFORMED = 1e-4


@dataclass(frozen=True)
class Curvature:
    """The Hessian along a basis in which it should be near the identity.

    A direction is one expected standard error long, or a few log units if that is shorter. So
    one step size, and one threshold for "flat", serve any model in any units.
    """

    basis: Floats
    matrix: Floats

    @property
    def hessian(self) -> Floats:
        inverse = np.linalg.inv(self.basis)
        return inverse.T @ self.matrix @ inverse

    def steepest_fall(self) -> Floats | None:
        """A direction in which the objective curves downwards, if there is one."""
        values, vectors = np.linalg.eigh(self.matrix)
        return self.basis @ vectors[:, 0] if len(values) and values[0] < -FLAT else None

    def roots(self, held: np.ndarray) -> tuple[Floats, Floats]:
        """With the entries of x in `held` fixed: R with covariance R R', and the same for the flat
        directions as if they had the least curvature that counts."""
        free = (
            np.linalg.svd(self.basis[held])[2][held.sum() :].T if held.any() else np.eye(len(held))
        )
        values, vectors = np.linalg.eigh(free.T @ self.matrix @ free)
        root = self.basis @ free @ vectors * np.sqrt(2 / np.maximum(values, FLAT))
        root[held] = 0
        return root[:, values >= FLAT], root[:, values < FLAT]


def observed_curvature(objective: Objective, point: Point, expected: Floats) -> Curvature | None:
    """None if the objective cannot be evaluated on either side of the point."""
    population, columns = objective.residuals.population, objective.coordinates.columns
    error = 1 / np.sqrt(np.where(expected.diagonal() > 0, expected.diagonal(), np.inf))
    unit = np.where(
        population.linear[columns], np.maximum(objective.sizes(point)[columns], error), 1.0
    )
    # Scaled to a unit diagonal first, since entries can differ by many orders of magnitude.
    bounded = expected + np.diag(1 / (_WIDEST * unit) ** 2)
    scale = 1 / np.sqrt(np.abs(bounded.diagonal()))
    values, vectors = np.linalg.eigh(bounded * np.outer(scale, scale))
    basis = scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-14))

    # Where the model itself is flat, a difference along a curved valley would invent a curvature.
    share, turn = np.linalg.eigh(basis.T @ expected @ basis)
    basis, informed = basis @ turn, share > _UNINFORMED

    def differences(k: int, steps: Iterable[float]) -> Iterator[Floats]:
        for step in steps:
            if (there := objective.at(point.x + step * basis[:, k], point)).value < np.inf:
                yield informed * ((there.gradient - point.gradient) @ basis) / step

    matrix = np.zeros(basis.shape)
    for k in np.flatnonzero(informed).tolist():
        if (row := next(differences(k, (_STEP, -_STEP)), None)) is None:
            return None
        matrix[k] = row
    # One cell at a corner, or at 0/0 in its formula, spoils small differences and their symmetry.
    if np.abs(matrix - matrix.T).max(initial=0) > _ASYMMETRY:
        for k in np.flatnonzero(informed).tolist():
            matrix[k] = np.median(list(differences(k, _WIDE_STEPS)) or [matrix[k]], axis=0)
    return Curvature(basis, (matrix + matrix.T) / 2)
