"""A fit is the same in any units, under any labels, and from any form of the file."""

import numpy as np
import pandas as pd
import pytest
from linear_models import line, lines
from sympy import exp

import popdyn
from popdyn import models

both = pytest.mark.parametrize("estimator", [popdyn.FOCE(), popdyn.STS()], ids=["FOCE", "STS"])

# For each ready model: its sampling times, and the powers of time and value in each median's unit.
RELAXING = np.linspace(0, 40, 12), {"A": (0, 1), "k": (-1, 0), "baseline": (0, 1), "sd": (0, 1)}
READY = {
    "exponential_decay": RELAXING,
    "saturating_rise": RELAXING,
    "logistic_growth": (RELAXING[0], {"y0": (0, 1), "r": (-1, 0), "K": (0, 1), "sd": (0, 1)}),
    "transfection_onset": (np.linspace(0.2, 30, 30), {"A": (-1, 1), "t0": (1, 0), "sd": (0, 0)}),
    "mig1": (np.r_[-30, 0:1200:60.0], {"Ms": (0, 1), "k2": (-1, 0), "k4": (-1, 0), "sd": (0, 1)}),
}


def measured(model, times, cells=12, **options):
    frame = popdyn.simulate(model, times, cells, seed=1, **options)
    return frame.loc[:, ~frame.columns.str.startswith("true_")]


def assert_same(found, expected, rtol=1e-3):
    assert found.converged and expected.converged
    assert found.loglik == pytest.approx(expected.loglik, abs=1e-3)
    for column in ("estimate", "se"):
        np.testing.assert_allclose(found.estimates[column], expected.estimates[column], rtol, 1e-5)


def assert_same_but_for_units(found, expected, time, value, powers):
    names = list(powers)
    units = [time**a * value**b for a, b in powers.values()]
    assert found.converged and expected.converged
    for column, rtol in (("estimate", 2e-3), ("se", 0.02)):
        ours, theirs = found.estimates[column][names], expected.estimates[column][names]
        np.testing.assert_allclose(ours / units, theirs, rtol, err_msg=f"{time=}, {value=}")
    if expected.loglik is not None:
        change = found.n_observations * np.log(value)
        assert found.loglik + change == pytest.approx(expected.loglik, abs=2e-3)


@both
@pytest.mark.parametrize("name", READY)
def test_ready_models_in_other_units(estimator, name):
    times, powers = READY[name]
    model, rng = getattr(models, name)(), np.random.default_rng(list(name.encode()))
    cells = measured(model, times, covariates={"glucose": 1} if name == "mig1" else None)
    expected = estimator.fit(model, cells)
    for time, value in [(3600, 1e9), (1 / 60, 1e-9), 10 ** rng.uniform([-3, -9], [4, 9])]:
        found = estimator.fit(
            model, cells.assign(time=cells.time * time, value=cells.value * value)
        )
        assert_same_but_for_units(found, expected, time, value, powers)


@both
@pytest.mark.parametrize("value", [1e-9, 1e9])
def test_linear_parameters_whose_start_values_are_in_other_units(estimator, value):
    cells = lines(seed=3)
    found = estimator.fit(line(), cells.assign(value=cells.value * value))
    powers = {"a": (0, 1), "b": (0, 1), "sd": (0, 1), "var(a)": (0, 2), "var(b)": (0, 2)}
    assert_same_but_for_units(found, estimator.fit(line(), cells), 1, value, powers)


@both
@pytest.mark.parametrize(("time", "value"), [(1, 1e-9), (3600, 1e9)])
def test_a_model_of_ones_own_with_the_same_start_values(estimator, time, value):
    m = popdyn.Model("chase")
    A, k = m.parameter("A", 100, spread=0.3), m.parameter("k", 0.1, spread=0.3)
    baseline = m.parameter("baseline", 10, spread=2, scale="linear")
    m.observe("value", baseline + A * exp(-k * m.t), sd=m.parameter("sd", 2))
    cells = measured(m, RELAXING[0], 15)
    expected = estimator.fit(m, cells)
    found = estimator.fit(m, cells.assign(time=cells.time * time, value=cells.value * value))
    assert_same_but_for_units(found, expected, time, value, RELAXING[1] | {"var(k)": (0, 0)})


def test_mbi_in_other_units():
    cells, mbi = lines(12, seed=3), popdyn.MBI(seed=1, chains=2, ess=100)
    expected = mbi.fit(line(), cells).estimates.loc[["a", "b", "sd"]]
    found = mbi.fit(line(), cells.assign(time=60 * cells.time, value=1e6 * cells.value)).estimates
    gaps = found.estimate[expected.index] / [1e6, 1e6 / 60, 1e6] - expected.estimate
    assert (gaps.abs() < 0.5 * expected.se).all()


def switching(origin):
    """A rise whose midpoint is estimated, and a decay from the model's start."""
    m = popdyn.Model("switching", start=origin, omega="diagonal")
    middle = m.parameter("middle", origin + 5, spread=1, scale="linear")
    x = m.state("x", m.parameter("x0", 10, spread=0.2))
    m.ode(x, -m.parameter("k", 0.5) * x)
    m.observe("value", x + 10 / (1 + exp(middle - m.t)), sd=m.parameter("sd", 0.2))
    return m


@both
@pytest.mark.parametrize("origin", [-1e3, 1e6])
def test_another_origin_of_time(estimator, origin):
    cells = measured(switching(0).with_values(middle=6), np.arange(12.0))
    expected, later = estimator.fit(switching(0), cells), cells.assign(time=cells.time + origin)
    assert_same(estimator.fit(switching(0), popdyn.read_data(later, time_zero=origin)), expected)
    found = estimator.fit(switching(origin), later)
    found.estimates.loc["middle", "estimate"] -= origin
    assert_same(found, expected, rtol=5e-3)


@both
def test_other_labels_for_cells_and_levels(estimator):
    rng, cells = np.random.default_rng(1), lines(seed=3)[["id", "time", "value"]]
    cells["strain"] = np.array(["a", "b", "c"])[cells.id.astype(int) % 3]
    ids = {str(k): f"é {n}/x" for k, n in enumerate(rng.permutation(30), 1)}
    levels = {"a": "wt [2]", "b": "Δmig1", "c": "1.10"}
    renamed = cells.assign(id=cells.id.map(ids), strain=cells.strain.map(levels))
    expected, found = (estimator.fit(line(by="strain"), x) for x in (cells, renamed))
    rows = expected.estimates.rename({f"a[{old}]": f"a[{new}]" for old, new in levels.items()})
    np.testing.assert_allclose(found.estimates.loc[rows.index], rows, rtol=2e-3, atol=1e-4)
    own = expected.individuals.rename(ids)[["a", "b"]]
    np.testing.assert_allclose(found.individuals.loc[own.index, ["a", "b"]], own, atol=1e-3)


@both
def test_other_layouts_and_orders_of_the_file(estimator, tmp_path):
    model = models.exponential_decay()
    cells = measured(model, RELAXING[0])
    wide = cells.pivot(index="time", columns="id", values="value")
    forms = {
        "shuffled.csv": (cells.sample(frac=1, random_state=1)[["value", "time", "id"]], ",", "."),
        "by_frame.tsv": (cells.sort_values("time", kind="stable"), "\t", "."),
        "wide.csv": (wide.add_prefix("cell ").reset_index(), ";", ","),
    }
    expected = estimator.fit(model, cells)
    for name, (table, separator, decimal) in forms.items():
        table.to_csv(tmp_path / name, sep=separator, decimal=decimal, index=False)
        assert_same(estimator.fit(model, popdyn.read_data(tmp_path / name)), expected)


@both
def test_doses_written_out_in_place_of_addl(estimator):
    m = popdyn.Model("dosed")
    x, k = m.state("x", 0), m.parameter("k", 0.2, spread=0.3)
    m.ode(x, -k * x)
    m.dose(x, "amt")
    m.observe("value", x / m.parameter("v", 10, spread=0.2), sd=m.parameter("sd", 0.2))
    doses = pd.DataFrame({"id": 1, "time": [0.0, 12.0, 24.0], "amt": 100.0})
    written = measured(m, [1, 4, 11, 13, 18, 25, 30, 40], covariates=doses)
    added = written[written.amt.isna() | (written.time == 0)].copy()
    added.loc[added.amt > 0, ["addl", "ii"]] = 2, 12
    assert_same(estimator.fit(m, added), estimator.fit(m, written), rtol=1e-9)
