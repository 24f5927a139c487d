"""The FOCE estimator."""

from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popdyn.arrays import Floats
from popdyn.data import Dataset, read_data
from popdyn.errors import ModelError, suggest
from popdyn.estimators.foce.result import as_fit
from popdyn.inference.cells.noiseless import NoNoise
from popdyn.inference.centring import REMEDY, Centring, collinear, too_collinear
from popdyn.inference.checks.cell_review import review_cells
from popdyn.inference.laplace.leave_out import foce_leave_out
from popdyn.inference.laplace.objective import Objective, Point
from popdyn.inference.laplace.optimum import Optimum, find_optimum
from popdyn.inference.laplace.start import at_model_values, solved, starting_point
from popdyn.population import as_start
from popdyn.population.scales import to_free, to_natural
from popdyn.residuals import compile_residuals
from popdyn.results.fit import Fit
from popdyn.runtime.progress import Progress, progress
from popdyn.runtime.tasks import as_finished
from popdyn.symbolic.model import Model

_ERRORS = ("hessian", "sandwich")


@dataclass(frozen=True, kw_only=True)
class FOCE:
    """Mixed effects by first-order conditional estimation with interaction.

    The exact gradient is that of Almquist et al. 2015, doi:10.1007/s10928-015-9409-1.

    Attributes:
        errors: "hessian", or "sandwich" for standard errors that survive a wrong noise model.
        starts: How many population starts to try: the model's values, and others drawn up to
            10-fold from them. The best is kept, and `fit.record["starts"]` has each one's -2LL.
        seed: For drawing those starts.
    """

    errors: str = "hessian"
    starts: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.errors not in _ERRORS:
            raise ModelError(f"FOCE has errors={self.errors!r}. {suggest(self.errors, _ERRORS)}")
        for name, least in (("starts", 1), ("seed", 0)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise ModelError(f"FOCE has {name}={value!r}. Give a whole number from {least} up.")
            object.__setattr__(self, name, int(value))

    def fit(
        self, model: Model, data: Dataset | pd.DataFrame, executor: Executor | None = None
    ) -> Fit:
        """Estimate the population. Several starts run on `executor`, if there is one."""
        data = read_data(data)
        model = as_start(model, data)
        # The sandwich needs each trace's own score.
        pool = self.errors != "sandwich"
        centred = residuals = compile_residuals(model, data, pool=pool)
        if centring := Centring.of(residuals):
            centred = compile_residuals(centring.model(), data, pool=pool)
        with progress(f"FOCE fit of {model.name}") as bar:
            objective = Objective(centred, bar=bar)
            try:
                optimum, rivals, record = self._search(objective, executor, bar)
            except NoNoise as exact:
                objective, optimum = _at_zero_noise(objective, exact)
                rivals, record = [], {}
        point = optimum.point
        if names := too_collinear(centred, point.medians) or centring.lost_spreads(point.factor):
            optimum = replace(optimum, problem=collinear(names), remedy=REMEDY)
        fit = as_fit(residuals, centring, objective, optimum, rivals, asdict(self), record)
        return review_cells(foce_leave_out(fit, residuals, centring))

    def _search(
        self, objective: Objective, executor: Executor | None, bar: Progress
    ) -> tuple[Optimum, list[Point], dict[str, Any]]:
        """The best optimum, the others that were found, and what to record of several starts."""
        residuals = objective.residuals
        point, record, rivals = starting_point(objective), {}, []
        if self.starts > 1:
            tasks = [(self, residuals.model, residuals.data, k) for k in range(self.starts)]
            ends = dict.fromkeys(range(self.starts), _FAILED)
            for number, end in as_finished(_from_start, tasks, executor):
                ends[number] = end
                bar.advance(note=f"(start {number + 1} of {self.starts})")
            best = min(ends.values(), key=lambda end: (not end.converged, round(end.value, 3)))
            point = objective.at(best.x, best.z) if best is not _FAILED else point
            rivals = [objective.at(end.x, end.z) for end in ends.values() if end.converged]
            record["starts"] = [end.value if end.converged else None for end in ends.values()]
        optimum = find_optimum(objective, solved(objective, point))
        found = [optimum, *_rivals(self, objective, optimum.point)]
        for other in found:
            optimum = other if other.point.value < optimum.point.value - 1e-3 else optimum
        rivals += [each.point for each in found if each.converged and each is not optimum]
        return optimum, rivals, record

    def loglik(self, model: Model, data: Dataset | pd.DataFrame) -> float:
        """The log-likelihood at the model's own values, with each cell in its best mode."""
        objective = Objective(compile_residuals(model, read_data(data)))
        return -0.5 * at_model_values(objective).value


def _at_zero_noise(objective: Objective, exact: NoNoise) -> tuple[Objective, Optimum]:
    """The optimum of all else, with the noise held where it had become as good as zero."""
    old = objective.coordinates
    whole, free = old.whole(exact.x), old.free.copy()
    free[: len(old.population.owner)] &= ~exact.columns[old.population.owner]
    held = Objective(objective.residuals, replace(old, held=whole, free=free), bar=objective.bar)
    held.evaluations = objective.evaluations
    z = exact.z if len(exact.z) == len(held.units) else None  # else a sample of cells showed it
    try:
        return held, find_optimum(held, solved(held, held.at(whole[free], z)))
    except NoNoise as another:  # of a second output
        return _at_zero_noise(held, another)


class _End(NamedTuple):
    value: float
    converged: bool
    x: Floats
    z: Floats


_FAILED = _End(np.inf, False, np.zeros(0), np.zeros(0))


def _from_start(settings: FOCE, model: Model, data: Dataset, number: int) -> _End:
    """Every other start goes without the pooled fit, which leads most of them to one place."""
    if number:
        model = _scattered(model, np.random.default_rng([settings.seed, number]))
    optimum = _attempt(settings, model, data, pooled=number % 2 == 0)
    if optimum is None:
        return _FAILED
    return _End(optimum.point.value, optimum.converged, optimum.point.x, optimum.point.z)


def _attempt(settings: FOCE, model: Model, data: Dataset, pooled: bool) -> Optimum | None:
    try:
        objective = Objective(compile_residuals(model, data, pool=settings.errors != "sandwich"))
        return find_optimum(objective, solved(objective, starting_point(objective, pooled)))
    except ModelError:
        return None


def _rivals(settings: FOCE, objective: Objective, point: Point) -> list[Optimum]:
    """The optima at which the model itself points."""
    residuals = objective.residuals
    if not residuals.model.rivals():
        return []
    fitted = residuals.population.model_at(point.medians, point.factor @ point.factor.T)
    found = [_attempt(settings, rival, residuals.data, pooled=False) for rival in fitted.rivals()]
    return [optimum for optimum in found if optimum and optimum.converged]


def _scattered(model: Model, rng: np.random.Generator) -> Model:
    values = {}
    for p in model.parameters:
        shift = rng.uniform(-1, 1) * np.log(10)
        if not p.fixed:
            moved = (
                p.value * np.exp(shift)
                if p.scale == "linear"
                else to_free(p.value, p.scale) + shift
            )
            values[p.name] = float(to_natural(moved, p.scale))
    return model.with_values(**values)
