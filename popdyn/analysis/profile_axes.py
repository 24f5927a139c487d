"""The axis along which a profile moves one row of the table of estimates.

A parameter moves on its unconstrained scale. A variance moves as an SD and a correlation as an
angle, since then the edge of the range is a finite distance away, and smooth in U.
"""

from dataclasses import dataclass

import numpy as np

from popdyn.estimators.foce.coordinates import Coordinates
from popdyn.estimators.tables import quantities
from popdyn.residuals.observations import Floats
from popdyn.residuals.population import to_natural

_NUDGE = 1e-5  # in standard errors


@dataclass(frozen=True)
class Axis:
    name: str
    kind: str  # as in tables.Quantity
    row: int  # of the table

    @property
    def edges(self) -> tuple[float, float]:
        edges = {"var": (0, np.inf), "corr": (-np.pi / 2, np.pi / 2)}
        return edges.get(self.kind, (-np.inf, np.inf))

    def natural(self, position: Floats | float) -> Floats:
        if self.kind in ("log", "logit"):
            return to_natural(position, self.kind)
        return {"var": np.square, "corr": np.sin}.get(self.kind, np.asarray)(position)

    def positions(self, coordinates: Coordinates, x: Floats) -> Floats:
        """Of each row of x."""
        whole = np.tile(coordinates.held, (len(x), 1))
        whole[:, coordinates.free] = x
        values = quantities(coordinates.population, whole)[self.row].values
        return {"var": np.sqrt, "corr": np.arcsin}.get(self.kind, np.asarray)(values)

    def with_slope(
        self, coordinates: Coordinates, x: Floats, errors: Floats
    ) -> tuple[float, Floats]:
        """The position of x and its gradient. `errors` says how far each entry of x is known."""
        nudges = np.diag(_NUDGE * errors)
        found = self.positions(coordinates, np.vstack([x, x + nudges, x - nudges]))
        return float(found[0]), (found[1 : 1 + len(x)] - found[1 + len(x) :]) / (
            2 * _NUDGE * errors
        )
