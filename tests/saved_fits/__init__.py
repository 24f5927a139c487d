"""Fits of simulated data that use every kind of declaration, and frozen files of them.

`python -m saved_fits`, run in tests/, writes the files of the current format version. Those of a
version that has been released are never written again: they are what users' files look like.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sympy import Max, Piecewise, Symbol, exp

import popdyn

FOLDER = Path(__file__).parent
ODD_IDS = ["<script>alert(1)</script>", "=1+1", "$x_$", "007", "7", "NA", "é\U0001f9eb", "a/../b"]


def pulses():
    """Doses, an event, a steady state, `by=`, blocks, covariates of each kind, and two outputs."""
    m = popdyn.Model("pulses", start=-1, omega=[["make", "k"], ["gain"]])
    make = m.parameter("make", 2, spread=0.3, prior=stats.lognorm(1, scale=2))
    k = m.parameter("k", 0.5, spread=0.2, by="dish")
    gain = m.parameter("gain", 3, spread=0.2, fixed=True)
    strain = m.covariate("strain", levels={"wild type": 1, "mutant": m.parameter("effect", 0.5)})
    light = m.covariate("light", interpolate="linear")
    x = m.state("x", 1)
    loss = m.define("loss", k * x * Piecewise((1, m.t < 6.2), (2, True)))
    m.ode(x, make * strain + light - loss)
    m.start_at_steady_state()
    share = m.parameter("share", 0.7, scale="logit")
    m.dose(x, "amt", duration=0.5, lag=m.constant("lag", 0.25), fraction=share)
    m.event(5, {x: x / 2}, after_samples=True)
    m.observe("gfp", gain * x, sd=m.parameter("cv", 0.05), scale="log", lower=4, upper=35)
    m.observe("rfp", x + m.parameter("floor", -1, scale="linear"), sd=0.2, df=5)
    m.derived("half_life", np.log(2) / k)
    cell, time = np.divmod(np.arange(24 * 10), 10)
    design = {"id": cell, "time": time, "amt": np.where(time == 1, 5.0, np.nan), "light": time / 9}
    design |= {"dish": np.array(["A", "B"])[cell % 2]}
    design |= {"strain": np.array(["wild type", "mutant"])[cell // 12]}
    table = popdyn.simulate(m, range(10), covariates=pd.DataFrame(design), seed=1)
    return m, _measured(table)


def odd_names():
    """A closed form with correlated noise and a missing value, under names that are not plain."""
    m = popdyn.Model("<b>decay</b> & $co$", omega="diagonal")
    height, rate = m.parameter("y₀ (a.u.)", 100, spread=0.3), m.parameter("lambda", 0.2, spread=0.3)
    noise = {"sd": m.parameter("$sd_$", 2), "correlation_time": m.constant("<τ>", 0.5)}
    m.observe("GFP [a.u.]", height * exp(-rate * m.t), **noise)
    m.derived("=1/λ", 1 / rate)
    table = _measured(popdyn.simulate(m, range(12), len(ODD_IDS), seed=2))
    table["id"] = np.repeat(ODD_IDS, 12)
    table.loc[3, "GFP [a.u.]"] = np.nan
    return m, table


def births():
    m = popdyn.models.delayed_birth_death(varying=["lambda_b", "t_r"]).with_fixed(scale=1, sd=1)
    m = m.with_priors(lambda_d=stats.gamma(25, scale=0.002))
    return m, _measured(popdyn.simulate(m, range(0, 42, 2), 10, seed=3))


def feedback():
    """Exact counts, with feedback and a delay whose density the user wrote."""
    m, s = popdyn.Model("feedback"), Symbol("s")
    x, scale = m.species("X"), m.parameter("scale", 2)
    rate = m.parameter("b", 30, spread=0.2) * Max(0, 1 - m.past(x, m.constant("lag", 3)) / 200)
    m.birth(x, rate, delay=popdyn.Delay(s * exp(-s / scale) / scale**2, s))
    m.death(x, m.constant("d", 0.1))
    m.observe("value", x, counts=True)
    return m, _measured(popdyn.simulate(m, range(0, 20, 2), 8, seed=4))


def _measured(table):
    return table[[header for header in table if not header.startswith("true_")]].copy()


FITS = {
    "pulses_foce": lambda: popdyn.FOCE().fit(*pulses()),
    "odd_names_foce": lambda: popdyn.FOCE(errors="sandwich", starts=2).fit(*odd_names()),
    "odd_names_sts": lambda: popdyn.STS(outlier_fold=15).fit(*odd_names()),
    "births_foce": lambda: popdyn.FOCE().fit(*births()),
    "births_mbi": lambda: popdyn.MBI(population="gamma", chains=2, max_draws=40).fit(*births()),
    "feedback_foce": lambda: popdyn.FOCE().fit(*feedback()),
}


def frozen(name):
    return popdyn.load(FOLDER / "version1" / f"{name}.popdyn")
