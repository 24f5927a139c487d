from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import popdyn
from popdyn.models import delayed_birth_death


def test_two_normals_are_as_far_apart_as_their_closed_form():
    scores = stats.norm.ppf((np.arange(50_000) + 0.5) / 50_000)
    exact = np.sqrt(1 - np.sqrt(2 * 2 / 5) * np.exp(-(1.5**2) / (4 * 5)))
    assert popdyn.hellinger(scores, 1.5 + 2 * scores) == pytest.approx(exact, abs=0.01)
    on_logs = popdyn.hellinger(np.exp(scores), np.exp(1.5 + 2 * scores))
    assert on_logs == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_it_is_the_distance_of_the_kernel_densities(seed):
    a, b = np.random.default_rng(seed).normal([[0], [seed / 2]], 1, (2, 100))
    width = 1.06 * np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2) * 100**-0.2
    p, q = (stats.norm(x[:, None], width).pdf(np.linspace(-9, 9, 2000)).sum(0) for x in (a, b))
    exact = np.sqrt(1 - np.sqrt(p / p.sum() * q / q.sum()).sum())
    assert popdyn.hellinger(a, b) == pytest.approx(exact, abs=0.003)
    assert popdyn.hellinger(1e6 * b, 1e6 * a) == pytest.approx(popdyn.hellinger(a, b))


def test_the_ends_of_the_range():
    assert popdyn.hellinger([1, 2, 3], [3, 2, 1]) == pytest.approx(0, abs=1e-7)
    assert popdyn.hellinger([0, 1, 2], [1e12, 1e12 + 1]) == pytest.approx(1, abs=1e-3)
    assert (popdyn.hellinger([2, 2], [2, 2]), popdyn.hellinger([2, 2], [3, 3])) == (0, 1)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1], [1, 2], "first set is not a list of two or more"),
        ([1, 2], ["a", "b"], "second set is not a list"),
        ([1, np.nan], [1, 2], "1 missing or infinite"),
        (pd.DataFrame({"a": [1, 2]}), [1, 2], "two of a kind"),
        (pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"b": [1, 2]}), "share no quantity"),
    ],
)
def test_bad_sets_are_refused(first, second, message):
    with pytest.raises(ValueError, match=message):
        popdyn.hellinger(first, second)


@pytest.fixture(scope="module")
def promoters():
    model, fits = delayed_birth_death(["lambda_b", "t_r"]), {}
    for n, spread in {1.5: 0.1, 3: 0.35, 6: 0.8}.items():
        truth = model.with_values(n=n, t_r=10 / n).with_spread(lambda_b=spread)
        data = popdyn.simulate(truth, range(0, 41, 2), 15, seed=1)
        fits[f"p{n}"] = popdyn.MBI(chains=2, max_draws=50).fit(model, data)
    return fits


def test_spread_that_grows_with_the_steps_is_found(promoters):
    found = popdyn.steps_and_spread(promoters)
    assert found.table["n"].to_numpy() == pytest.approx([1.5, 3, 6], rel=0.3)
    assert (found.table["n_lower"] < found.table["n"]).all()
    r = np.corrcoef(found.table["n"], found.table["cv(lambda_b)"])[0, 1]
    assert found.correlations.loc["cv(lambda_b)", "r"] == pytest.approx(r) and r > 0.9
    assert "r with n" in repr(found) and "The fit of p3 did not converge" in repr(found)


def test_what_cannot_be_correlated_is_explained(promoters):
    first = replace(promoters["p3"], converged=True)
    same = popdyn.steps_and_spread([first] * 3, against="t_r")
    assert same.correlations.isna().all(axis=None) and "same in every fit" in same.warnings[0]
    with pytest.raises(popdyn.ModelError, match="3 or more fits"):
        popdyn.steps_and_spread(first)
    with pytest.raises(popdyn.ModelError, match=r"no estimate 'cv\(lambda_d\)'"):
        popdyn.steps_and_spread(promoters, against=["cv(lambda_d)"])
