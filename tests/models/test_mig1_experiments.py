import numpy as np
import pandas as pd
import pytest

from popdyn.models.mig1_experiments import EXPERIMENTS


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
