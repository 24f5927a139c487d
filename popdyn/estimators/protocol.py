"""What an estimator is. Analyses, the report and saved fits know no more of one than this."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from numbers import Integral
from typing import ClassVar, TypeVar

import pandas as pd

from popdyn.arrays import Floats, Integers
from popdyn.data import Dataset
from popdyn.errors import ModelError
from popdyn.estimators.references import Cite
from popdyn.inference.leave_out import LeaveOut
from popdyn.residuals import Residuals
from popdyn.results.fit import Fit
from popdyn.results.method import Method
from popdyn.symbolic.model import Model

# From cells, which may repeat, to θ or to the reason why there is none. It can be pickled.
Refit = Callable[[Integers], Floats | str]


class Estimator(Method, ABC):
    """A frozen dataclass of settings. `Method` has the attributes by which it describes itself."""

    # "bootstrap" needs `refitter`. "profile" needs estimates that maximise Laplace's likelihood.
    refits_for: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def fit(
        self, model: Model, data: Dataset | pd.DataFrame, executor: Executor | None = None
    ) -> Fit:
        """Estimate the population."""

    @abstractmethod
    def describe(self, fit: Fit, cite: Cite) -> str:
        """Sentences for a paper on how the estimates and their uncertainty were found."""

    def leave_out(self, fit: Fit, residuals: Residuals) -> LeaveOut:
        """The estimates without some cells or values."""
        raise ModelError(f"A fit by {self.name} cannot leave cells out. Use a fit by FOCE.")

    def refitter(self, fit: Fit) -> Refit:
        """Fits to other choices of the cells, which start from the fit's state."""
        raise NotImplementedError

    def _check_whole_number(self, setting: str, least: int, most: int | None = None) -> None:
        value = getattr(self, setting)
        if not isinstance(value, Integral) or not least <= int(value) <= (most or math.inf):
            span = f"from {least} to {most:,}" if most else f"from {least} up"
            raise ModelError(f"{self.name} has {setting}={value!r}. Give a whole number {span}.")
        object.__setattr__(self, setting, int(value))


ESTIMATORS: dict[str, type[Estimator]] = {}
E = TypeVar("E", bound=type[Estimator])


def register(estimator: E) -> E:
    """Let saved fits by this estimator be loaded. A name from a file is only looked up here."""
    ESTIMATORS[estimator.name] = estimator
    return estimator


def estimator_of(fit: Fit) -> Estimator:
    assert isinstance(fit.estimator, Estimator)
    return fit.estimator


def check_converged(fit: Fit, caller: str, advice: str = "") -> None:
    if not fit.converged:
        raise ModelError(
            f"{caller} needs a fit that converged, and this {fit.method} fit of "
            f"{fit.model.name!r} did not. Follow its warnings, and fit again{advice}."
        )
