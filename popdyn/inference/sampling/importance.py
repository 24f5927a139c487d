"""Each cell's likelihood, integrated over its random effects by adaptive importance sampling.

The proposal starts as a normal distribution at each of the cell's modes. Where trial draws show
that it misses some of the mass, as along a curved ridge, it gains components there. The answer
comes from fresh draws, so the adaptation cannot bias it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from popdyn.arrays import Floats, Integers
from popdyn.inference.cells.search import ROUGH_TOLERANCE, Search, precision_in_z
from popdyn.inference.laplace.local_modes import Modes
from popdyn.inference.sampling.proposals import Proposal
from popdyn.residuals import TOLERANCE, Order

REPLICATES = 8
TRIAL_DRAWS = 512
_ROUNDS = 6
_NEW_COMPONENTS = 4
_GOOD_ENOUGH = 0.6  # effective draws, as a share of all


class Integrals(NamedTuple):
    loglik: Floats
    se: Floats
    ess: Floats
    unsolved: Floats  # the share of draws at which the model failed


@dataclass(frozen=True)
class ImportanceSampler:
    """For some cells. `points` are a Sobol sequence, which each use shifts at random."""

    search: Search
    base: Floats
    units: Integers
    points: Floats
    rng: np.random.Generator

    def integrate(self, modes: Modes, draws: int) -> Integrals:
        used = np.isfinite(modes.costs).any(axis=0)
        z, costs, precisions = (each[:, used] for each in modes)
        masses = softmax(-0.5 * (costs + np.linalg.slogdet(precisions)[1]), axis=1)
        proposal = Proposal(_with_floor(masses, np.isfinite(costs)), z, precisions)
        found, left = np.empty((4, len(z))), np.arange(len(z))
        for rounds_left in range(_ROUNDS, -1, -1):
            z, terms, log_weights = self._take(left)._sample(proposal, TRIAL_DRAWS, ROUGH_TOLERANCE)
            done = (_effective(log_weights) > _GOOD_ENOUGH * TRIAL_DRAWS) | (rounds_left == 0)
            if done.any():
                found[:, left[done]] = self._take(left[done])._final(proposal.take(done), draws)
            if not len(left := left[~done]):
                break
            trial = z[~done], terms[:, ~done], log_weights[~done]
            proposal = self._take(left)._widened(proposal.take(~done), *trial)
        return Integrals(*found)

    def _take(self, cells: Integers) -> "ImportanceSampler":
        return replace(self, base=self.base[cells], units=self.units[cells])

    def _evaluate(self, z: Floats, order: Order, tolerance: float) -> list[Floats]:
        """The deviance and the information, as cells by draws."""
        cells, count, size = z.shape
        phi = self.search.phi(np.repeat(self.base, count, axis=0), z.reshape(-1, size))
        seen = self.search.evaluate(phi, np.repeat(self.units, count), order, tolerance)
        return [x.reshape(cells, count, *x.shape[1:]) for x in (seen.deviance, seen.information)]

    def _sample(
        self, proposal: Proposal, count: int, tolerance: float
    ) -> tuple[Floats, Floats, Floats]:
        shifts = self.rng.random((len(self.units), 1, self.points.shape[1]))
        z = proposal.draw(((self.points[:count] + shifts) % 1).clip(1e-15))
        cost = self._evaluate(z, Order.VALUE, tolerance)[0] + np.sum(z * z, axis=2)
        terms = proposal.log_terms(z)
        return z, terms, -0.5 * cost - proposal.log_density(z, terms)

    def _widened(
        self, proposal: Proposal, z: Floats, terms: Floats, log_weights: Floats
    ) -> Proposal:
        """With new components at heavy draws, and every share set to the mass that it explains."""
        # Gumbel noise picks draws in proportion to their part in the variance, without repeats.
        picks = np.argsort(-(2 * log_weights + self.rng.gumbel(size=log_weights.shape)), axis=1)
        centres = np.take_along_axis(z, picks[:, :_NEW_COMPONENTS, None], axis=1)
        deviance, information = self._evaluate(centres, Order.VARYING, ROUGH_TOLERANCE)
        information[np.isinf(deviance)] = 0
        shares = np.full(centres.shape[:2], 1 / _NEW_COMPONENTS)
        new = Proposal(shares, centres, precision_in_z(self.search.factor, information))
        proposal, terms = proposal.joined(new), np.concatenate([terms, new.log_terms(z)])
        weights, used = softmax(log_weights, axis=1), proposal.shares > 0
        densities = softmax(terms, axis=0) / np.where(used, proposal.shares, 1).T[..., None]
        shares = proposal.shares
        for _ in range(5):  # EM
            parts = densities * shares.T[..., None]
            shares = _with_floor(np.einsum("kcn,cn->ck", parts, weights / parts.sum(axis=0)), used)
        return replace(proposal, shares=shares)

    def _final(self, proposal: Proposal, draws: int) -> Integrals:
        """Evenly spread draws are not independent, so the error comes from whole replicates."""
        count = draws // REPLICATES
        log_weights = np.stack(
            [self._sample(proposal, count, TOLERANCE)[2] for _ in range(REPLICATES)], 1
        )
        replicates = logsumexp(log_weights, axis=2) - np.log(count)
        loglik = logsumexp(replicates, axis=1) - np.log(REPLICATES)
        variance = np.exp(replicates - loglik[:, None]).var(axis=1, ddof=1) / REPLICATES
        every = log_weights.reshape(len(loglik), -1)
        # The logarithm of an unbiased mean is low by half its variance, which adds up over cells.
        return Integrals(
            loglik + variance / 2,
            np.sqrt(variance),
            _effective(every),
            np.isinf(every).mean(axis=1),
        )


def _effective(log_weights: Floats) -> Floats:
    return 1 / np.sum(softmax(log_weights, axis=1) ** 2, axis=1)


def _with_floor(shares: Floats, used: np.ndarray) -> Floats:
    """No component is starved, since a trial can miss the mass that it covers."""
    return 0.9 * shares + 0.1 * used / used.sum(axis=1, keepdims=True)
