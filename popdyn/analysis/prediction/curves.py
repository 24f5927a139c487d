"""A fit's smooth curves between the observations, for figures."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from popdyn.analysis import sampling_design
from popdyn.analysis.arguments import check_fit, check_rows, sampling_times, whole_number
from popdyn.residuals import compile_simulator
from popdyn.results.fit import Fit


def curves(fit: Fit, cells: Iterable[Any] | None = None, times: Any = 200) -> pd.DataFrame:
    """The fitted curves without noise, under each cell's own covariates and doses.

    Args:
        fit: From any estimator.
        cells: Their ids. None: all.
        times: A list, or how many to spread evenly from each cell's first row to its last.

    Returns:
        `id`, `time`, `output` (the observed column), `pred`, of the median cell, and `ipred`, at
        the cell's own estimates.
    """
    check_fit(fit, "curves")
    model, data = fit.model, fit.data if cells is None else fit.data.select(cells)
    count = len(data.ids)
    if np.isscalar(times):
        shares = np.linspace(0, 1, whole_number(times, "times", 2, 1_000_000))
        check_rows(count * len(shares), count)
        first, last = data.times[[data.starts[:-1], data.starts[1:] - 1]].clip(model.start)
        first = np.where(first < last, first, model.start)  # a lone sample has a curve too
        times = np.outer(first, 1 - shares) + np.outer(last, shares)
        times = times.clip(first[:, None], last[:, None])
    else:
        times = sampling_times(model, times)
        check_rows(count * len(times), count)
    simulator = compile_simulator(model, *sampling_design.at_times(model, data, times))
    seen, everyone = simulator.observations, np.arange(count)
    phi = fit.state.phi[pd.Index(fit.data.ids).get_indexer(data.ids)]
    columns = np.array([each.column for each in model.observations], dtype=object)
    return pd.DataFrame(
        {
            "id": data.ids[seen.cell],
            "time": seen.time,
            "output": columns[seen.output],
            "pred": simulator.means(simulator.population.phi(), everyone),
            "ipred": simulator.means(phi, everyone),
        }
    )
