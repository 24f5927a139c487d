from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import saved_fits

import popdyn

NAN = np.nan


@pytest.fixture
def decay(fit):
    """A fit with made-up numbers."""
    m = popdyn.Model("decay", omega="diagonal")
    m.parameter("y0", 512, spread=0.2), m.parameter("k", 0.031, spread=0), m.parameter("sd", 21.3)
    rows = {
        "y0": (512.3, 16.8, 480.4, 546.3),
        "k": (0.031002, 0.00041, 0.030208, 0.031816),
        "sd": (21.31, 0.52, 20.31, 22.35),
        "var(y0)": (0.0421, 0.0101, 0.0268, 0.0661),
        "var(k)": (0, NAN, NAN, NAN),
    }
    return replace(
        fit,
        model=m,
        estimates=pd.DataFrame(rows, index=["estimate", "se", "lower", "upper"]).T,
        shrinkage=pd.Series({"y0": 0.021, "k": NAN}),
        loglik=-3652.4,
        n_parameters=5,
        n_observations=800,
        warnings=[],
        record={"message": "Converged at once.", "missing": 2},
    )


def test_a_fit_prints_its_verdict_the_digits_that_matter_and_a_boundary(decay):
    assert repr(decay).splitlines() == [
        "FOCE fit of decay: 8 cells, 800 observations (2 more missing). Converged at once.",
        "log-likelihood -3652.4   AIC 7314.8   BIC 7338.2",
        "",
        "          estimate       se   95% interval       shrinkage",
        "y0             512       17   480 to 546                2%",
        "k           0.0310   0.0004   0.0302 to 0.0318",
        "sd            21.3      0.5   20.3 to 22.4",
        "var(y0)      0.042    0.010   0.027 to 0.066",
        "var(k)           0        -   at the boundary",
        "",
        "var(k) is zero: these data show no spread in k between cells. "
        "To share it, use with_spread(k=None).",
    ]


def test_the_first_line_says_when_not_to_trust_it(decay):
    estimates = decay.estimates.copy()
    estimates.loc["k", ["se", "lower", "upper"]] = NAN
    warning = "These data do not determine k. Fix it."
    text = repr(replace(decay, converged=False, record={}, estimates=estimates, warnings=[warning]))
    lines = text.splitlines()
    assert "NOT CONVERGED" in lines[0] and lines[0].endswith("See 1 warning below.")
    assert lines[5].endswith("not determined") and lines[-1] == f"Warning: {warning}"


@pytest.mark.parametrize(
    ("starts", "line"),
    [
        ([5.0, 5.001], "2 of 2 starts reached the best optimum."),
        (
            [9.0, 5.0, None, 17.0],
            "1 of 4 starts reached the best optimum; 2 ended 4.0 to 12 higher",
        ),
        ([None, NAN], "All 2 starts failed."),
    ],
)
def test_several_starts_are_counted(decay, starts, line):
    assert repr(replace(decay, record={"starts": starts})).splitlines()[2].startswith(line)


def test_a_samplers_diagnostics_have_columns(decay):
    estimates = decay.estimates.assign(ess=[812.4, 1650, 99, 401, NAN], rhat=1.0042)
    header, first, *_ = repr(replace(decay, loglik=None, estimates=estimates)).splitlines()[2:]
    assert header.split()[-2:] == ["ess", "rhat"] and first.split()[-2:] == ["812", "1.004"]


def test_levels_have_their_parameters_shrinkage_and_fixed_values_say_so():
    lines = repr(saved_fits.frozen("pulses_foce")).splitlines()
    rows = {line.split()[0]: line.split()[1:] for line in lines if line}
    assert rows["k[A]"][-1] == rows["k[B]"][-1] and rows["k[A]"][-1].endswith("%")
    assert rows["lag"] == ["0.25", "-", "fixed"]


def test_users_text_stays_text(fit):
    warning = "Cell <script>alert(1)</script> & \x1b[2J"
    assert repr(replace(fit, warnings=[warning])).endswith(r"</script> & \x1b[2J")
    page = ElementTree.fromstring(replace(fit, warnings=[warning[:-5]])._repr_html_())
    assert [row[0].text for row in page.find("table/tbody")] == list(fit.estimates.index)
    assert "<b>decay</b> & $co$" in page[0][0].text
    assert warning[:-5] in "".join(page.itertext()) and page.find(".//script") is None
