import numpy as np
import pytest
from scipy.linalg import null_space

from popdyn.inference.flat import flat_directions


def test_the_null_space_is_found_in_any_units():
    effects, sizes = np.random.default_rng(1).normal(size=(3, 5)), 10.0 ** np.arange(-8, 12, 4)
    flat, units = flat_directions((effects * sizes).T @ (effects * sizes), np.ones(5, dtype=bool))
    expected = null_space(effects * sizes * units)
    assert flat @ flat.T == pytest.approx(expected @ expected.T)


def test_a_parameter_without_effect_is_flat_by_itself():
    flat, _ = flat_directions(np.diag([1.0, 1e-30])[None], np.array([[True, False]]))
    assert np.sum(flat**2, axis=2).tolist() == [[0, 1]]
