"""The FOCE objective with interaction in plain numpy.

It shares no code with popdyn. A problem gives the mean and variance of each cell's values in closed
form, and derivatives by η are taken by complex steps. All cells have the same number of values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np


@dataclass
class Problem:
    varying: list  # the names of the log-normal parameters
    moments: Callable  # (estimates, exp(η) of each) -> the mean and variance, cells by times
    values: np.ndarray = None

    def omega(self, p):
        names = self.varying
        upper = np.array([[p.get(f"cov({a},{b})", 0.0) for b in names] for a in names])
        return upper + upper.T + np.diag([p[f"var({a})"] for a in names])

    def at(self, p, eta):
        mean, variance = self.moments(p, *np.exp(eta).T[..., None])
        return mean, variance + 0 * mean

    def simulate(self, p, cells, seed):
        rng = np.random.default_rng(seed)
        eta = rng.multivariate_normal(np.zeros(len(self.varying)), self.omega(p), cells)
        mean, variance = self.at(p, eta)
        self.values = rng.normal(mean, np.sqrt(variance))
        return self.values

    def linearised(self, p, eta):
        """The mean and variance, and the derivatives of each by η in a last axis."""
        moved = np.stack([self.at(p, eta + 1e-30j * step) for step in np.eye(eta.shape[1])], -1)
        return *moved.real[..., 0], *(moved.imag * 1e30)

    def by_cell(self, p, eta=None):
        """Each cell's -2LL, and its mode, which Fisher scoring finds from `eta`."""
        omega = self.omega(p)
        precision = np.linalg.inv(omega)
        eta = np.zeros((len(self.values), len(omega))) if eta is None else eta
        for _ in range(200):
            mean, variance, by_mean, by_variance = self.linearised(p, eta)
            error = self.values - mean
            score = np.einsum("ctk,ct->ck", by_mean, error / variance) - eta @ precision
            score += np.einsum("ctk,ct->ck", by_variance, (error**2 / variance - 1) / variance) / 2
            information = precision + np.einsum("ctk,ctl,ct->ckl", by_mean, by_mean, 1 / variance)
            information += np.einsum("ctk,ctl,ct->ckl", by_variance, by_variance, 0.5 / variance**2)
            step = np.linalg.solve(information, score[..., None])[..., 0]
            if np.abs(step).max() < 1e-9:
                inner = (error**2 / variance + np.log(2 * np.pi * variance)).sum(axis=1)
                inner += (eta @ precision * eta).sum(axis=1)
                return inner + np.linalg.slogdet(omega @ information)[1], eta
            eta = eta + step.clip(-0.3, 0.3)
        raise AssertionError("The modes were not found.")

    def derivatives(self, p, steps):
        """Each cell's gradient of -2LL by the estimates, and the Hessian of their sum."""
        modes, shifts = self.by_cell(p)[1], np.diag(steps)

        def moved(shift):
            return self.by_cell(dict(zip(p, shift + list(p.values()), strict=True)), modes)[0]

        gradients = np.array([moved(s) - moved(-s) for s in shifts]).T / (2 * steps)
        centre, second = moved(0 * steps).sum(), np.zeros_like(shifts)
        for i, j in combinations_with_replacement(range(len(p)), 2):
            both = shifts[i] + shifts[j]
            second[i, j] = second[j, i] = (moved(both) + moved(-both)).sum() - 2 * centre
        own = np.diag(second) / 4
        return gradients, (second - own - own[:, None]) / (2 * np.outer(steps, steps))
