"""A fit's observed columns, as figures label and scale them."""

from typing import NamedTuple

import pandas as pd

from popdyn.analysis.arguments import output_named
from popdyn.results.fit import Fit


class Output(NamedTuple):
    column: str  # as the model spells it
    label: str  # as the file spells it
    log: bool

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Its part of a table from `predict`, `curves` or `predictive_check`."""
        return table[table["output"] == self.column]


def outputs(fit: Fit, column: str | None = None) -> list[Output]:
    """The one that is named, or else all."""
    observed = fit.model.observations
    if column is not None:
        observed = (observed[output_named(fit.model, column)],)
    return [Output(x.column, fit.data.label(x.column), x.scale == "log") for x in observed]
