import numpy as np
import pytest
from scipy import stats

from popdyn.analysis.decorrelation import inverse_root, rank_among_simulated


@pytest.mark.parametrize("seed", range(12))
def test_the_inverse_root_is_that_of_an_eigendecomposition(seed):
    rng = np.random.default_rng(seed)
    n, size, unit = rng.integers(1, 60), rng.integers(0, 4), 10.0 ** rng.integers(-6, 7)
    output, times = rng.integers(0, 2, n), np.cumsum(rng.exponential(size=n))
    sd = unit * np.exp(rng.normal(size=n)) * 30.0**output
    slow = sd[:, None] * sd * np.exp(-np.abs(times[:, None] - times) / 3)
    white = (seed % 2) * sd**2
    noise = slow * (output[:, None] == output) + np.diag(white)
    persistence = np.zeros(n)
    for k in (0, 1):
        mine = np.flatnonzero(output == k)
        persistence[mine[1:]] = slow[mine[1:], mine[:-1]] / sd[mine[:-1]] ** 2
    columns = sd[:, None] * rng.normal(size=(n, size + 1)) * [*[100] * size, 1]
    one_step = np.linalg.cholesky(noise).diagonal() ** 2
    table, found = np.column_stack([noise.diagonal(), sd**2, persistence, one_step]), np.zeros(n)
    room = np.empty((n, size + 3)), np.empty((2, size + 2)), np.empty((size + 1, size + 1))
    inverse_root(np.array([0, n]), columns, table, output, found, *room)

    values, vectors = np.linalg.eigh(noise + columns[:, :size] @ columns[:, :size].T)
    assert found == pytest.approx(vectors / np.sqrt(values) @ vectors.T @ columns[:, -1], abs=2e-4)


def ranks(simulated, observed, piece, rng):
    groups, copies, n = simulated.shape
    shares, table = rng.random(groups * n), np.zeros((copies + 2, piece + 1))
    rank_among_simulated(
        simulated.ravel(), copies, np.full(groups, n), np.arange(groups + 1), n * np.arange(groups),
        observed.ravel(), shares, table, np.empty(piece),
    )  # fmt: skip
    return shares.reshape(groups, n)


def test_ranks_among_many_normal_copies_are_the_cholesky_residuals():
    rng = np.random.default_rng(1)
    factor, normals = np.tril(rng.normal(size=(5, 5)), -1) + np.eye(5), rng.normal(size=(3, 5))
    found = ranks(7 + rng.normal(size=(3, 20_000, 5)) @ factor.T, 7 + normals @ factor.T, 5, rng)
    assert found == pytest.approx(stats.norm.cdf(normals), abs=0.025)


def test_ranks_are_uniform_with_few_copies_ties_and_pieces():
    rng = np.random.default_rng(2)
    counts = np.cumsum(rng.poisson([0, 0.1, 0.5, 2, 2, 0, 5], (3000, 21, 7)), axis=2).astype(float)
    for column in ranks(counts[:, 1:], counts[:, 0], 4, rng).T:
        assert stats.kstest(column, "uniform").pvalue > 0.002
