"""Each kind of noise against scipy.stats, and its derivatives against differences."""

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import stats
from seam_checks import assert_exact_derivatives, residuals_of, table

import popdyn
from popdyn.residuals import Order

TIMES = np.array([0.0, 0.1, 2.0, 2.5, 7.5, 9.0])  # uneven, so that a fixed step would fail
VALUES = np.array([9.5, 7.1, 3.0, 3.9, 0.2, 1.1])
MEAN = 8 * np.exp(-0.3 * TIMES)
SD = 0.2 + 0.1 * MEAN


def model(**noise):
    m = popdyn.Model("noisy")
    mean = m.parameter("a", 8, spread=0.2) * sympy.exp(-m.parameter("k", 0.3, spread=0.2) * m.t)
    estimated = {
        key: m.parameter(key, noise[key]) for key in {"df", "correlation_time"} & set(noise)
    }
    m.observe("value", mean, sd=0.2 + m.parameter("c", 0.1) * mean, **noise | estimated)
    return m


def evaluated(m, frame):
    residuals = residuals_of(m, frame)
    return residuals.evaluate(residuals.population.phi(), np.array([0]), Order.FIRST)


def censored(law, lower=1.1, upper=9):
    inside = np.where(upper <= VALUES, law.logsf(upper), law.logpdf(VALUES))
    return np.where(lower >= VALUES, law.logcdf(lower), inside)


CORRELATED = np.outer(SD, SD) * np.exp(-np.abs(TIMES[:, None] - TIMES) / 3)


@pytest.mark.parametrize(
    ("noise", "log_density"),
    [
        ({}, stats.norm(MEAN, SD).logpdf(VALUES)),
        ({"scale": "log"}, stats.lognorm(SD, scale=MEAN).logpdf(VALUES)),
        ({"df": 3.5}, stats.t(3.5, MEAN, SD).logpdf(VALUES)),
        ({"correlation_time": 3}, stats.multivariate_normal(MEAN, CORRELATED).logpdf(VALUES)),
        ({"lower": 1.1, "upper": 9}, censored(stats.norm(MEAN, SD))),
        ({"lower": 1.1, "upper": 9, "scale": "log"}, censored(stats.lognorm(SD, scale=MEAN))),
        ({"lower": 1.1, "upper": 9, "df": 3.5}, censored(stats.t(3.5, MEAN, SD))),
    ],
)
def test_densities_and_their_derivatives(noise, log_density):
    found = evaluated(model(**noise), table(TIMES, VALUES))
    assert found.deviance[0] == pytest.approx(-2 * np.sum(log_density), rel=1e-9)
    assert_exact_derivatives(model(**noise), table(TIMES, VALUES))


@pytest.mark.parametrize("df", [None, 4.0])
def test_the_information_is_the_variance_of_the_score(df):
    law = stats.norm(MEAN[2], SD[2]) if df is None else stats.t(df, MEAN[2], SD[2])
    values = law.ppf((np.arange(4000) + 0.5) / 4000)
    frame = pd.DataFrame({"id": np.arange(4000), "time": TIMES[2], "value": values})
    residuals = residuals_of(model() if df is None else model(df=df), frame)
    found = residuals.evaluate(residuals.population.phi(), np.arange(4000), Order.VARYING)
    np.testing.assert_allclose(np.cov(found.gradient.T / 2), found.information[0], rtol=2e-3)


def test_outputs_have_their_own_noise_and_times():
    m = model(correlation_time=3)
    m.observe("other", m["a"] * m.t, sd=m.parameter("s", 2), df=5)
    other = table([0.1, 1.0, 2.2], np.nan, other=[1.0, 9.0, 15.0])
    frame = pd.concat([table(TIMES, VALUES), other])
    expected = stats.multivariate_normal(MEAN, CORRELATED).logpdf(VALUES)
    expected += stats.t(5, 8 * other.time, 2).logpdf(other.other).sum()
    assert evaluated(m, frame).deviance[0] == pytest.approx(-2 * expected, rel=1e-10)
    assert_exact_derivatives(m, frame)


def test_moments_describe_the_covariance_of_correlated_noise():
    residuals = residuals_of(model(correlation_time=3), table(TIMES, VALUES))
    moments = residuals.moments(residuals.population.phi(), np.array([0]), Order.VARYING)
    np.testing.assert_allclose(
        moments.carried[1] * np.cumprod(moments.persistence[2:]), CORRELATED[1, 2:]
    )
    np.testing.assert_allclose(moments.jacobian, np.column_stack([MEAN, -0.3 * TIMES * MEAN]))


@pytest.mark.parametrize(
    ("noise", "frame", "message"),
    [
        ({"scale": "log"}, table([1, 2], [1, 0]), r"row.*'value' is 0.*above zero"),
        ({"correlation_time": 3}, table([1, 1], [1, 2]), r"row.*replicates at time 1"),
        ({}, table([-1, 2]), r"row.*time -1 is before the start.*start=-1"),
        ({}, table([1, 2], np.nan), "no values"),
        ({}, table([1, 2], amt=[5, 0], evid=[1, 0]), r"hold a dose.*m\.dose"),
    ],
)
def test_values_that_the_model_cannot_take(noise, frame, message):
    with pytest.raises(popdyn.DataError, match=message):
        residuals_of(model(**noise), frame)


def test_covariates_must_be_there_and_unambiguous():
    frame = table([0.0, 0.0, 30.0], glucose=[1, 2, 2])
    with pytest.raises(popdyn.DataError, match=r"two values of 'glucose' at time 0"):
        residuals_of(popdyn.models.mig1(), frame)
    two = table([0.0, 30.0] * 2, id=list("aabb"), glucose=[1, 1, np.nan, np.nan])
    with pytest.raises(popdyn.DataError, match=r"cell 'b' has no value of 'glucose'"):
        residuals_of(popdyn.models.mig1(), two)
    with pytest.raises(popdyn.DataError, match="glucose"):
        residuals_of(popdyn.models.mig1(), frame.drop(columns="glucose"))
