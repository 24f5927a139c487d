import numpy as np
import pytest

from popdyn.data.groups import by_cell_and_time


@pytest.mark.parametrize("spacing", [1, 2**54])
def test_the_order_is_that_of_a_stable_sort(spacing):
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 9, 500) * spacing
    times = rng.choice([-1.5, -0.0, 0.0, 2.0, 1e9], 500)
    expected = sorted(range(500), key=lambda i: (cells[i], times[i]))
    assert by_cell_and_time(cells, times).tolist() == expected
