"""A family that is defined outside popdyn, against scipy, and through all that a fit can do."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import integrate, stats
from scipy.special import ndtri_exp

import popdyn
from popdyn import DataError, ModelError
from popdyn.codegen.functions import absolute, exp, log
from popdyn.noise import Family, Information
from popdyn.noise.normal import Normal
from popdyn.noise.student import StudentT
from popdyn.residuals import Order, compile_residuals
from popdyn.results.model_format import pack_model, unpack_model


class Logistic(Family):
    """Noise whose tails fall off exponentially: heavier than normal, lighter than Student-t."""

    name = "test-logistic"

    def log_density(self, w):
        return 2 * self.log_cdf(w) - w

    def log_cdf(self, w):
        return (w < 0).choose(w, 0) - log(1 + exp(-absolute(w)))

    def information(self):
        return Information(location=1 / 3, scale=(3 + math.pi**2) / 9)

    def draw(self, normal, rng):
        return rng.logistic(size=len(normal))

    def normal_square(self, square):
        return ndtri_exp(-np.logaddexp(0, np.sqrt(square))) ** 2


def level(sd=0.5, **noise):
    m = popdyn.Model("level")
    m.observe("value", m.parameter("level", 2, scale="linear"), m.parameter("sd", sd), **noise)
    return m


def evaluated(model, values):
    frame = pd.DataFrame({"id": 1, "time": np.arange(len(values)), "value": values})
    residuals = compile_residuals(model, popdyn.read_data(frame))
    return residuals.evaluate(residuals.population.phi(), np.arange(1), Order.FIRST)


@pytest.mark.parametrize(
    ("noise", "standard"),
    [(Logistic(), stats.logistic()), (Normal(), stats.norm()), (StudentT(4), stats.t(4))],
    ids=lambda x: getattr(x, "name", ""),
)
class TestAgainstScipy:
    values = np.array([0.3, 1.1, 2.0, 2.4, 3.9, 7.0])

    def test_density_and_information(self, noise, standard):
        found, w = evaluated(level(noise=noise), self.values), (self.values - 2) / 0.5
        assert found.deviance[0] == pytest.approx(-2 * np.sum(standard.logpdf(w) - np.log(0.5)))

        def score(w):
            return (standard.logpdf(w + 1e-5) - standard.logpdf(w - 1e-5)) / 2e-5

        def expected(f):
            return (
                len(w) * integrate.quad(lambda w: f(w) * standard.pdf(w), -200, 200, points=[0])[0]
            )

        location = expected(lambda w: score(w) ** 2) / 0.5**2
        log_scale = expected(lambda w: (1 + w * score(w)) ** 2)
        np.testing.assert_allclose(found.information[0].diagonal(), [location, log_scale], 1e-5)
        assert found.gradient[0, 0] == pytest.approx(2 * score(w).sum() / 0.5, rel=1e-6)

    def test_censored_on_the_log_scale(self, noise, standard):
        found = evaluated(level(noise=noise, scale="log", lower=1, upper=5), self.values)
        inside = self.values[1:-1]
        expected = np.sum(standard.logpdf(np.log(inside / 2) / 0.5) - np.log(0.5 * inside))
        expected += standard.logcdf(np.log(1 / 2) / 0.5) + standard.logsf(np.log(5 / 2) / 0.5)
        assert found.deviance[0] == pytest.approx(-2 * expected)

    def test_draws(self, noise, standard):
        values = popdyn.simulate(level(noise=noise), range(100), cells=200, seed=1)["value"]
        assert stats.kstest((values - 2) / 0.5, standard.cdf).pvalue > 0.01

    def test_normal_squares_are_about_as_rare(self, noise, standard):
        w = np.array([1.0, 2.0, 4.0])
        normal = np.sqrt(noise.normal_square(w**2))
        np.testing.assert_allclose(normal, stats.norm.isf(standard.sf(w)), rtol=0.06)


def decay(noise):
    m = popdyn.Model("decay")
    y0, k = m.parameter("y0", 10, spread=0.2), m.parameter("k", 0.3)
    m.observe("value", y0 * sympy.exp(-k * m.t), sd=m.parameter("sd", 0.2), noise=noise)
    return m


@pytest.fixture(scope="module")
def fit():
    model = decay(Logistic())
    return popdyn.FOCE().fit(model, popdyn.simulate(model, range(12), cells=100, seed=1))


def test_it_is_fitted_compared_and_reported(fit, tmp_path):
    assert fit.converged and fit.estimates.loc["sd", "estimate"] == pytest.approx(0.2, rel=0.1)
    normal = popdyn.FOCE().fit(decay(None), fit.data)
    assert fit.loglik > normal.loglik and "LRT" not in str(popdyn.compare(fit, normal))
    assert "test-logistic noise with scale sd" in repr(fit.model)
    popdyn.report(fit, path=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "was additive and test-logistic, with scale sd, and independent" in page


def test_it_is_saved_by_name(fit, tmp_path, monkeypatch):
    fit.save(path := tmp_path / "fit.popdyn")
    loaded = popdyn.load(path)
    assert loaded.model.observations[0].noise == Logistic() and repr(loaded) == repr(fit)
    assert popdyn.simulate(loaded, seed=1).equals(popdyn.simulate(fit, seed=1))
    monkeypatch.delitem(Family.registry, "test-logistic")
    with pytest.raises(DataError, match="'test-logistic', which is not known here; import"):
        popdyn.load(path)


def test_a_shape_is_an_expression_of_the_model():
    m = popdyn.Model("shaped")
    m.observe("value", 0, sd=1, noise=StudentT(1 + m.parameter("nu", 3)))
    loaded = unpack_model(json.loads(json.dumps(pack_model(m))))
    assert loaded.observations[0].noise == StudentT(1 + loaded["nu"])
    assert "Student-t noise with scale 1, df 1 + nu" in repr(loaded)
    assert "noise" not in pack_model(level(df=4))["observations"][0]  # as version 1 has it


def test_a_family_without_a_name_is_not_loaded_as_its_parent():
    class Wider(Logistic):
        def log_density(self, w):
            return super().log_density(w / 2) - math.log(2)

    loaded = unpack_model(json.loads(json.dumps(pack_model(level(noise=Wider())))))
    assert type(loaded.observations[0].noise) is Wider and "Wider noise" in repr(loaded)


def test_an_edited_family_is_compiled_again():
    def stretched(by):
        class Stretched(Logistic):
            def log_density(self, w):
                return super().log_density(w / by) - math.log(by)

        return Stretched()

    for by in (2, 3):
        expected = -2 * stats.logistic(2, 0.5 * by).logpdf([1, 4]).sum()
        assert evaluated(level(noise=stretched(by)), [1, 4]).deviance[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("message", "keywords"),
    [
        ("Give an instance", {"noise": Logistic}),
        ("leave out df=", {"noise": Logistic(), "df": 4}),
        ("both correlation_time= and noise=", {"noise": Logistic(), "correlation_time": 1}),
        ("noise= of column 'value' uses 'z'", {"noise": StudentT(sympy.Symbol("z"))}),
    ],
)
def test_a_mistake_is_refused(message, keywords):
    with pytest.raises(ModelError, match=message):
        level(**keywords)


def test_a_birth_death_model_refuses_it():
    m = popdyn.Model("births")
    x = m.species("x")
    m.birth(x, m.parameter("b", 10), popdyn.Gamma(2, 1))
    m.death(x, 0.1)
    m.observe("value", x, sd=1, noise=Logistic())
    with pytest.raises(ModelError, match="noise="):
        evaluated(m, [1, 4])
