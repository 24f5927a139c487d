"""The field's reference problems, at the start values that the other tools were given."""

from sympy import Piecewise, exp, sqrt

import popdyn


def sleepstudy():
    m = popdyn.Model("sleepstudy")
    a = m.parameter("a", 250, spread=20, scale="linear")
    b = m.parameter("b", 10, spread=5, scale="linear")
    m.observe("Reaction", a + b * m.t, sd=m.parameter("sd", 30))
    return m


def wang2007(proportional=False):
    m = popdyn.Model("wang2007")
    f = 10 * exp(-m.parameter("k", 0.5, spread=0.2) * m.t)
    m.observe("Y", f, sd=m.parameter("sd", 0.1**0.5) * (f if proportional else 1))
    return m


def _oral(name, values, variances):
    m = popdyn.Model(name, omega="diagonal")
    declared = zip(("ka", "cl", "v"), values, variances, strict=True)
    ka, cl, v = (m.parameter(key, value, spread=var**0.5) for key, value, var in declared)
    depot, central = m.state("depot", 0), m.state("central", 0)
    m.ode(depot, -ka * depot)
    m.ode(central, ka * depot - cl / v * central)
    m.dose(depot, "amt")
    return m, central / v


def theophylline(lower=None):
    m, f = _oral("theophylline", (1.57, 2.72, 31.5), (0.6, 0.3, 0.1))
    m.observe("dv", f, sd=m.parameter("sd", 0.7), lower=lower)
    return m


def warfarin():
    m, f = _oral("warfarin", (1, 0.135, 8), (0.5, 0.1, 0.05))
    m.observe("cp", f, sd=sqrt(m.parameter("add", 0.5) ** 2 + (m.parameter("prop", 0.1) * f) ** 2))
    return m


def phenobarbital():
    m = popdyn.Model("phenobarbital", omega="diagonal")
    cl, v = m.parameter("cl", 0.005, spread=0.03**0.5), m.parameter("v", 1, spread=0.03**0.5)
    low_apgar = Piecewise((1, m.covariate("APGR") < 5), (0, True))
    weight = m.covariate("WT")
    volume = v * weight * (1 + m.parameter("apgr_v", 0.1, scale="linear") * low_apgar)
    central = m.state("central", 0)
    m.ode(central, -cl * weight / volume * central)
    m.dose(central, "AMT")
    m.observe("DV", central / volume, sd=m.parameter("sd", 0.12) * central / volume)
    return m
