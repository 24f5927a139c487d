import numpy as np
import pytest

from popdyn.data.labels import natural_order


@pytest.mark.parametrize(
    "ordered",
    [["0", "2", "10"], ["c2", "c10", "c11"], ["007", "7", "10", "NA", "a2/9", "a2/10", "a10/1"]],
)
def test_natural_order_whatever_the_order_given(ordered):
    rng = np.random.default_rng(0)
    for _ in range(5):
        names = rng.permutation(ordered).tolist()
        assert [names[i] for i in natural_order(names)] == ordered
