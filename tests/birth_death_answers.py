"""Birth-death models and data for tests, with answers by independent routes."""

import numpy as np
import pandas as pd
import sympy
from scipy import integrate, stats
from seam_checks import table

import popdyn
from popdyn.residuals import compile_residuals

UNEVEN = np.array([0, 0.4, 1, 2.5, 2.5, 4, 7, 7.1, 12, 20, 33, 60, 95, 130])


def mean_by_quadrature(times, density, death, rate=30.0, points=()):
    def at(t):
        def present(s):
            return density(s) * (-np.expm1(-death * (t - s)) / death if death else t - s)

        inside = [p for p in points if 0 < p < t] or None
        return integrate.quad(present, 0, t, points=inside, epsabs=0, epsrel=1e-12, limit=200)[0]

    return rate * np.array([at(t) if t > 0 else 0.0 for t in times])


def paper_mean(times):
    return mean_by_quadrature(times, stats.gamma(4, scale=2).pdf, 0.05)


def joint_covariance(times, mean, death):
    earlier = np.minimum.outer(np.arange(len(times)), np.arange(len(times)))
    return mean[earlier] * np.exp(-death * np.abs(times[:, None] - times))


def moments_at(model, times):
    """Of a trace of zeros, whose resolution is 1."""
    residuals = compile_residuals(model, popdyn.read_data(table(times, 0.0)))
    return residuals.moments(residuals.population.phi(), np.arange(1))


def deviance(model, frame, likelihood="default", pool=True):
    residuals = compile_residuals(model, popdyn.read_data(frame), likelihood, pool=pool)
    phi = residuals.population.phi()[residuals.cell_of_unit]
    return residuals.evaluate(phi, np.arange(len(phi)), 0).deviance.sum()


def traces(model, times, cells, seed=1, **options):
    return popdyn.simulate(model, times, cells, seed=seed, **options)[["id", "time", "value"]]


def matrix(frame: pd.DataFrame):
    """Cells by times, from a simulated table."""
    return frame["value"].to_numpy().reshape(frame["id"].nunique(), -1)


def with_density(density, spread=None, **values):
    """A model whose delay has `density(s, *parameters)`."""
    m, s = popdyn.Model("any delay"), sympy.Symbol("s")
    x = m.species("X")
    rate, death = m.parameter("lambda_b", 30, spread), m.parameter("lambda_d", 0.05)
    own = [m.parameter(name, value, spread) for name, value in values.items()]
    m.birth(x, rate, delay=popdyn.Delay(density(s, *own), s))
    m.death(x, death)
    m.observe("value", x, per_molecule=m.parameter("scale", 1), sd=m.parameter("sd", 1))
    return m


def gamma_density(s, n, t_r):
    return s ** (n - 1) * sympy.exp(-s / t_r) / (sympy.gamma(n) * t_r**n)


def two_peaks(s, early, late):
    return 0.4 * gamma_density(s, 6, early / 6) + 0.6 * gamma_density(s, 30, late / 30)


def with_regulation(regulation, spread=None, **values):
    """A model whose birth rate is 30 times `regulation(past, *parameters)`."""
    m = popdyn.Model("any regulation")
    x = m.species("X")
    rate, lag = m.parameter("lambda_b", 30, spread), m.parameter("tau2", 5, spread)
    own = [m.parameter(name, value, spread) for name, value in values.items()]
    delay = popdyn.Gamma(5, m.parameter("t_r", 2))
    m.birth(x, rate * regulation(m.past(x, lag), *own), delay=delay)
    m.death(x, m.parameter("lambda_d", 0.05))
    m.observe("value", x, per_molecule=1, sd=m.parameter("sd", 1))
    return m


def repression(x, half, hill):
    return 1 / (1 + (x / half) ** hill)


def activation(x, half):
    return 0.2 + 0.8 * x**2 / (half**2 + x**2)


def switch(x, level):
    return sympy.Piecewise((1, x < level), (0.1, True))
