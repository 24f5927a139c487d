"""Views against numpy's own indexing of the same memory."""

import sys
from typing import NamedTuple

import numba
import numpy as np

from popdyn.codegen.compiling import helper
from popdyn.codegen.lanes import LANES, workspace
from popdyn.residuals.birth_death.kernels.duals import variable
from popdyn.residuals.birth_death.kernels.layout import allocate, buffers_in
from popdyn.residuals.birth_death.kernels.views import duals, in_lane, named, rows


class Pair(NamedTuple):
    first: float
    second: float


def test_fields_of_rows_and_of_one_lane():
    @numba.njit
    def fill(work):
        pairs = named(rows(work) + 1, Pair)
        pairs[1].second = pairs[0].first * pairs[1].first
        in_lane(pairs, 3)[2].first = in_lane(rows(work), 5)[0]

    work = workspace(7)
    work[:] = np.arange(7 * LANES).reshape(7, LANES)
    expected = work.copy()
    expected[4], expected[5, 3] = work[1] * work[3], work[0, 5]
    fill(work)
    np.testing.assert_array_equal(work, expected)


def test_a_dual_keeps_its_slopes_and_a_plain_number_has_none():
    @numba.njit
    def fill(values, slopes):
        pair = named(duals(values, slopes), Pair)[1]
        x = variable(3.0, 2, 1.0)
        pair.first, pair.second = x * x, 7.0

    values, slopes = np.ones(4), np.ones((4, LANES))
    fill(values, slopes)
    assert values.tolist() == [1, 1, 9, 7]
    np.testing.assert_array_equal(slopes[2:], [6 * (np.arange(LANES) == 2), np.zeros(LANES)])


def test_scratch_is_neither_freed_nor_kept_whether_or_not_its_user_counts_references():
    def count_rows(scratch):
        return len(buffers_in(scratch).work)

    uncounted, scratch = helper(count_rows), allocate(3, (1, 9, 2, 0), 1)
    before = sys.getrefcount(scratch.work)
    found = numba.njit(lambda scratch: uncounted(scratch))(scratch), numba.njit(count_rows)(scratch)
    after = sys.getrefcount(scratch.work)
    assert found == (3, 3) and after == before
