import saved_fits
from sympy import Max, exp

import popdyn


def test_a_model_prints_as_its_equations_and_parameters(m):
    assert repr(m).splitlines() == [
        "Model decay",
        "",
        "dx/dt = -k*x",
        "x(0) = x0",
        "value = x + normal noise with SD sd",
        "",
        "x0 = 10   varies between cells, SD 0.3 on the log scale",
        "k  = 0.1  varies between cells, SD 0.2 on the log scale",
        "sd = 1    shared, log scale",
        "varying parameters may all be correlated",
    ]


def test_a_notebook_gets_the_same_as_equations(m):
    first, *rows, last = m._repr_latex_().splitlines()
    assert (first, last) == (r"$$\begin{aligned}", r"\end{aligned}$$")
    assert rows[1:3] == [r"\frac{dx}{dt} &= -k \, x \\", r"x\left(0\right) &= {x_{0}} \\"]
    assert len(rows) == len([line for line in repr(m).splitlines() if line])


def test_every_kind_of_declaration_shows():
    models = [saved_fits.frozen(name).model for name in saved_fits.FITS]
    text = "\n".join(map(repr, models))
    for words in (
        "make*(1 if strain = 'wild type', else effect)",
        "start at the steady state",
        "doses in amt enter x, over 0.5, after a lag of lag, scaled by share",
        "just after t = 5, x becomes x/2",
        "log(gfp) = log(gain*x) + normal noise with SD cv, censored at or below 4",
        "Student-t noise with scale 0.2, degrees of freedom 5",
        "correlation time `<τ>`",
        "light is a data column, interpolated linearly",
        "prior lognorm(1, scale=2)",
        "by dish (A: 0.",
        "median fixed",
        "may be correlated within (make, k), (gain)",
        "corr(make,k) = ",
        "after a gamma delay of shape n and scale t_r",
        "b*max(1 - X(t - lag)/200, 0), after a delay t with density t*exp(-t/scale)/scale^2",
        "X dies at rate d per molecule",
        "counted in molecules",
    ):
        assert words in text
    assert all(model._repr_latex_().replace(r"\$", "").count("$") == 4 for model in models)


def test_equations_use_the_names_that_were_defined():
    m = popdyn.Model("m")
    a, b, x = m.parameter("a", 1), m.parameter("b", 1), m.state("x", 0)
    since = m.define("since", Max(m.t - a, 0))
    inflow, total = m.define("inflow", b * exp(-since)), m.define("total", a + x)
    m.define("again", inflow), m.define("alias", a)
    m.ode(x, 2 * inflow * x - total**2)
    m.observe("value", total + b, sd=a)
    assert repr(m).splitlines()[2:10] == [
        "dx/dt = 2*inflow*x - total^2",
        "x(0) = 0",
        "since = max(t - a, 0)",
        "inflow = b*exp(-since)",
        "total = a + x",
        "again = inflow",
        "alias = a",
        "value = b + total + normal noise with SD a",
    ]


def test_an_unfinished_model_prints():
    m = popdyn.Model("draft\x1b[2J")
    assert repr(m) == r"Model draft\x1b[2J"
    m.state("x", 0)
    assert "dx/dt = (no equation yet)" in repr(m)
