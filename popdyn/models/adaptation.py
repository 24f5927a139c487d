"""Models of a response that returns to its baseline."""

from sympy import Piecewise

from popdyn.symbolic.model import Model


def mig1(background: bool = False) -> Model:
    """Nuclear Mig1 after glucose drops from 4% at time 0, in seconds.

    The model of Almquist et al. 2015, doi:10.1371/journal.pone.0124050. The data need a column
    `glucose`, the percentage after the shift. `background` adds a constant `b` to the signal.
    """
    m = Model("mig1", start=-30)
    Ms = m.parameter("Ms", 3300, spread=0.1)
    k2 = m.parameter("k2", 0.02, spread=0.1)
    k4 = m.parameter("k4", 0.005, spread=0.1)
    sd = m.parameter("sd", 200)
    u = Piecewise((1, m.t < 0), (m.covariate("glucose") / 4, True))
    M, X = m.state("M", Ms), m.state("X", 1)
    m.ode(M, k2 * (Ms * u - X * M))
    m.ode(X, k4 * (u - X))
    m.observe("value", M + m.parameter("b", 500, scale="linear") if background else M, sd=sd)
    return m
