import numpy as np
import pandas as pd
import pytest

import popdyn


def tank(sd=1e-9):
    """It keeps whatever is put in: doses, and an inflow at a rate that the data give."""
    m = popdyn.Model("tank")
    x = m.state("x", m.parameter("level", 1, spread=sd, by="strain"))
    m.ode(x, m.covariate("inflow") + m.covariate("ramp", interpolate="linear"))
    m.dose(x, "amt")
    m.observe("value", x, sd=m.parameter("sd", sd))
    return m.with_values(**{"level[wt]": 1, "level[ko]": 100})


CONSTANTS = {"strain": "wt", "inflow": 2, "ramp": 0, "amt": 5}
TABLE = pd.DataFrame(
    {
        "id": ["a", "a", "a", "b", "b"],
        "time": [0, 2, 4, 0, 1],
        "strain": ["wt", None, None, "ko", "ko"],
        "inflow": [1, 0, np.nan, 0, 0],
        "ramp": [0, np.nan, 4, 0, 0],
        "amt": [np.nan, 10, np.nan, 0, 7],
    }
)


def values(table):
    return table["value"].dropna().tolist()


def test_constants_with_a_dose_at_time_zero():
    assert values(popdyn.simulate(tank(), [0, 3], 1, CONSTANTS)) == pytest.approx([6, 12])


def test_a_table_gives_steps_ramps_doses_and_levels_in_turn():
    found = popdyn.simulate(tank(), [1, 2, 6], 4, TABLE, seed=1)
    a, b = [1 + 1 + 0.5, 1 + 2 + 2 + 10, 1 + 2 + 8 + 8 + 10], [107] * 3
    assert values(found) == pytest.approx(2 * (a + b))
    assert values(popdyn.simulate(tank(), covariates=found)) == pytest.approx(values(found))


def test_a_dict_replaces_only_what_it_names_of_a_fits_cells():
    fit = popdyn.FOCE().fit(tank(0.01), popdyn.simulate(tank(0.01), [0, 1, 6], 20, TABLE, seed=1))
    found = popdyn.simulate(fit, [6], 2, {"Amt": 50, "ramp": 0, "strain": "wt"}, seed=1)
    assert set(np.round(values(found))) <= {51, 53}
    with pytest.raises(popdyn.ModelError, match="no 'level' for level 'kO'"):
        popdyn.simulate(fit, [6], 2, {"strain": "kO"})


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (None, "needs a value of 'strain'"),
        (CONSTANTS | {"inflw": 1}, "Did you mean 'inflow'"),
        (CONSTANTS | {"sd": 1}, "with_values"),
        (CONSTANTS | {"inflow": [1, 2]}, "Give one value"),
        (CONSTANTS | {"inflow": "fast"}, "inflow"),
        ([1, 2], "is a list"),
        (TABLE.drop(columns="id"), "no id column"),
        (TABLE.drop(columns="time"), "no time column"),
        (TABLE.drop(columns="ramp"), "no column 'ramp'"),
    ],
)
def test_bad_covariates(covariates, message):
    with pytest.raises((popdyn.ModelError, popdyn.DataError), match=message):
        popdyn.simulate(tank(), [1], 2, covariates)
