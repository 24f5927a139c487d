import numpy as np
import pandas as pd
import pytest

import popdyn
from popdyn.models import mig1
from popdyn.models.mig1_experiments import EXPERIMENTS, TIMES


def test_the_experiments_are_the_published_ones(shared):
    published = pd.read_csv(shared("reference/almquist2015_estimates.csv"))
    for ours, row in zip(EXPERIMENTS, published.itertuples(), strict=True):
        assert (ours.number, ours.cells, ours.glucose) == (
            row.experiment,
            row.cells,
            row.glucose_to,
        )
        values = [p.value for p in ours.truth.parameters]
        assert values == pytest.approx([row.Ms, row.k2, row.k4, row.s**0.5])
        # The paper gives Ω apart from its factor, to two digits.
        omega = [
            getattr(row, f"Omega{i + 1}{j + 1}") for i, j in zip(*np.tril_indices(3), strict=True)
        ]
        assert ours.truth.omega_matrix()[np.tril_indices(3)] == pytest.approx(omega, rel=0.05)


def test_a_background_does_not_lead_to_the_mirror_optimum():
    """On these cells, descent from the start values ends 23 above the model without background."""
    last = EXPERIMENTS[-1]
    data = popdyn.simulate(last.truth, TIMES, last.cells, last.covariates, seed=4)
    without, with_it = (popdyn.FOCE().fit(mig1(background), data) for background in (False, True))
    assert with_it.converged
    assert with_it.loglik >= without.loglik
    assert with_it.estimates.loc["b", "lower"] < 0 < with_it.estimates.loc["b", "upper"]
