import numpy as np
import pandas as pd
import pytest
from linear_cells import TIMES, fit_of_lines, line
from scipy import stats

import popdyn


def test_cells_have_the_populations_medians_and_covariance():
    omega = np.array([[4, -0.5], [-0.5, 0.16]])
    table = popdyn.simulate(line().with_covariance(["a", "b"], omega), [4], 40_000, seed=1)
    assert " ".join(table) == "id time value true_a true_b true_at_four"
    assert table[["true_a", "true_b"]].mean().tolist() == pytest.approx([10, 1], abs=0.03)
    assert np.allclose(table[["true_a", "true_b"]].cov(), omega, rtol=0.03)
    assert stats.kstest((table["value"] - table["true_at_four"]) / 0.7, "norm").pvalue > 0.01


def test_a_fit_is_simulated_on_its_own_design():
    data = popdyn.simulate(line(), TIMES, 30, seed=1).sample(frac=0.7, random_state=1)
    fit = popdyn.FOCE().fit(line(), data)
    again = popdyn.simulate(fit, seed=2)
    assert again[["id", "time"]].equals(fit.data.frame[["id", "time"]])
    assert popdyn.simulate(fit, cells=75, seed=2)["id"].nunique() == 75


def test_a_loaded_fit_and_any_number_of_threads_give_the_same_cells(tmp_path, monkeypatch):
    fit_of_lines().save(tmp_path / "fit.popdyn")
    found = []
    for threads, fit in ("1", fit_of_lines()), ("2", popdyn.load(tmp_path / "fit.popdyn")):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        found.append(popdyn.simulate(fit, TIMES, 10_000, seed=3))
    pd.testing.assert_frame_equal(*found, check_exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"times": None}, "needs sampling times"),
        ({"cells": None}, "needs the number of cells"),
        ({"cells": 2.5}, "whole number"),
        ({"times": []}, "finite numbers"),
        ({"times": [0, np.nan]}, "finite numbers"),
        ({"times": "often"}, "finite numbers"),
        ({"times": [-1]}, "before the start"),
        ({"times": range(10**12)}, "Ask for fewer"),
        ({"times": range(1000), "cells": 10**6}, "Ask for fewer"),
        ({"seed": -1}, "seed is -1"),
        ({"bursts": 3}, "for birth-death models"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(popdyn.ModelError, match=message):
        popdyn.simulate(line(), **{"times": TIMES, "cells": 3} | arguments)
