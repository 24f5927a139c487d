"""Mixtures of normal distributions in z, one mixture for each cell, to draw its parameters from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtri

from popdyn.arrays import Floats

# Each component is also drawn wider, and a few draws come from the population itself. That bounds
# every weight, so that its variance is finite whatever the shape of the cell's likelihood.
_WIDER = 2.0
_WIDE_SHARE = 0.1
_POPULATION_SHARE = 0.02


@dataclass(frozen=True)
class Proposal:
    """Arrays of cells by components. A component with a share of zero is unused."""

    shares: Floats
    centres: Floats
    precisions: Floats

    @cached_property
    def _roots(self) -> Floats:
        return np.linalg.cholesky(self.precisions)

    def take(self, cells: np.ndarray) -> "Proposal":
        return Proposal(self.shares[cells], self.centres[cells], self.precisions[cells])

    def joined(self, other: "Proposal") -> "Proposal":
        """With equal weight on the two."""
        return Proposal(
            np.hstack([self.shares, other.shares]) / 2,
            np.hstack([self.centres, other.centres]),
            np.hstack([self.precisions, other.precisions]),
        )

    def draw(self, uniforms: Floats) -> Floats:
        """Cells by draws by z, from uniforms with one more entry, which chooses the component."""
        choice, normals = uniforms[..., 0], ndtri(uniforms[..., 1:])
        own = (1 - _POPULATION_SHARE) * self.shares
        ends = np.cumsum(np.hstack([(1 - _WIDE_SHARE) * own, _WIDE_SHARE * own]), axis=1)
        slot, count = (choice[..., None] >= ends[:, None]).sum(axis=2), own.shape[1]
        at = np.arange(len(own))[:, None], slot % count
        offsets = np.einsum("cnab,cna->cnb", np.linalg.inv(self._roots)[at], normals)
        z = self.centres[at] + np.where(slot >= count, _WIDER, 1)[..., None] * offsets
        return np.where((slot == 2 * count)[..., None], normals, z)

    def log_terms(self, z: Floats) -> Floats:
        """Components by cells by draws: each one's part in the density, without the 2π."""
        terms, size = np.empty((self.shares.shape[1], *z.shape[:2])), z.shape[2]
        scale = np.log(np.diagonal(self._roots, axis1=2, axis2=3)).sum(axis=2)
        with np.errstate(divide="ignore"):
            scale += np.log((1 - _POPULATION_SHARE) * self.shares)
        for k, term in enumerate(terms):
            standard = (z - self.centres[:, k, None]) @ self._roots[:, k]
            half = 0.5 * np.einsum("cna,cna->cn", standard, standard)
            narrow = (1 - _WIDE_SHARE) * np.exp(np.maximum(half / _WIDER**2 - half, -60))
            term[:] = np.log(narrow + _WIDE_SHARE / _WIDER**size) - half / _WIDER**2
            term += scale[:, k, None]
        return terms

    @staticmethod
    def log_density(z: Floats, terms: Floats) -> Floats:
        population = np.log(_POPULATION_SHARE) - 0.5 * np.einsum("cna,cna->cn", z, z)
        return np.logaddexp(logsumexp(terms, axis=0), population)
