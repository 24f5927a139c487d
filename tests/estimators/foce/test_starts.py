"""Several population starts, and the spread of where they end."""

import numpy as np
import pandas as pd
import pytest
from linear_models import line, lines
from sympy import sin

import popdyn


def test_starts_find_the_frequency_that_one_start_misses_and_show_the_others():
    m = popdyn.Model("wave")
    m.observe("value", sin(m.parameter("w", 0.45) * m.t), sd=0.3)
    times = np.sort(np.random.default_rng(1).uniform(0, 25, 40))
    frame = pd.DataFrame({"id": 1, "time": times, "value": np.sin(1.3 * times)})
    found = popdyn.FOCE(starts=20).fit(m, frame)
    ends = np.array([end for end in found.record["starts"] if end is not None])
    assert found.estimates.estimate["w"] == pytest.approx(1.3, rel=1e-4)
    assert -2 * found.loglik == pytest.approx(ends.min(), abs=1e-3) and ends[0] > ends.min() + 100
    assert f"{np.sum(ends < ends.min() + 0.01)} of 20 starts reached the best" in repr(found)
    assert "higher in -2LL" in repr(found)


def test_every_start_agrees_where_there_is_one_optimum():
    found = popdyn.FOCE(starts=5).fit(line(), lines())
    np.testing.assert_allclose(found.record["starts"], -2 * found.loglik, atol=1e-3)
    assert "5 of 5 starts reached the best optimum." in repr(found)
