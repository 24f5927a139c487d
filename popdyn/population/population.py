"""From a population's parameters to each cell's, on their unconstrained scales."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from popdyn.arrays import Floats, Integers
from popdyn.codegen.interpreter import evaluate
from popdyn.data import Dataset
from popdyn.errors import DataError, ModelError, suggest
from popdyn.population.scales import to_free, to_natural
from popdyn.symbolic.model import Model
from popdyn.symbolic.parameters import Parameter
from popdyn.symbolic.validation import check_complete


def cell_parameters(model: Model) -> tuple[Parameter, ...]:
    """The columns of `phi`: varying parameters, then the others that are not plain constants."""
    varying = [p for p in model.parameters if p.varying]
    return (*varying, *(p for p in model.parameters if not p.varying and (p.by or not p.fixed)))


@dataclass(frozen=True)
class Population:
    """A cell's parameters are `phi = medians[index[cell]]`, plus η in the first `n_varying`.

    There is one median for each column of `phi`, or one for each level where it has `by=`.
    """

    model: Model
    parameters: tuple[Parameter, ...]  # one for each column of phi
    n_varying: int
    names: tuple[str, ...]  # one for each median: "k2", "k4[exp2]"
    medians: Floats  # the model's values, on their unconstrained scales
    owner: Integers  # for each median, its column of phi
    index: Integers  # cells by columns of phi

    @classmethod
    def of(cls, model: Model, data: Dataset) -> "Population":
        parameters = cell_parameters(model)
        names: list[str] = []
        medians: list[float] = []
        owner: list[int] = []
        index = np.zeros((len(data.ids), len(parameters)), dtype=np.int64)
        for column, parameter in enumerate(parameters):
            values = {parameter.name: parameter.value}
            index[:, column] = len(names)
            if parameter.by:
                levels, level_of_cell = _levels(parameter, data)
                _check_levels(parameter, levels, parameter.name in model.fitted_by_level, data)
                known = dict(parameter.levels)
                values = {f"{parameter.name}[{x}]": known.get(x, parameter.value) for x in levels}
                index[:, column] += level_of_cell
            names += values
            medians += [float(to_free(value, parameter.scale)) for value in values.values()]
            owner += [column] * len(values)
        owners = np.array(owner, dtype=np.int64)
        n_varying = len(model.varying)
        return cls(model, parameters, n_varying, tuple(names), np.array(medians), owners, index)

    @property
    def varying(self) -> list[str]:
        return [parameter.name for parameter in self.parameters[: self.n_varying]]

    @property
    def estimated(self) -> np.ndarray:
        """Which medians are not fixed."""
        return np.array([not self.parameters[column].fixed for column in self.owner], dtype=bool)

    @property
    def scales(self) -> list[str]:
        """The scale of each median."""
        return [self.parameters[column].scale for column in self.owner]

    @cached_property
    def correlated(self) -> np.ndarray:
        """Which entries of Ω are free."""
        pairs = [[self.model.correlated(a, b) for b in self.varying] for a in self.varying]
        return np.array(pairs, dtype=bool).reshape(self.n_varying, self.n_varying)

    @property
    def typical_change(self) -> Floats:
        """For each column of phi, a change that is neither tiny nor huge, in the user's units."""
        return np.array(
            [
                (max(abs(p.value), p.spread or 0) or 1.0) if p.scale == "linear" else 1.0
                for p in self.parameters
            ]
        )

    @cached_property
    def noise_terms(self) -> np.ndarray:
        """Which columns of phi are positive sizes of noise, for which zero is an answer."""
        in_noise = [each.sd for each in self.model.observations if each.sd is not None]
        observed = [each.expr for each in self.model.observations]
        symbols = set().union(*(sd.free_symbols for sd in in_noise))
        symbols -= set().union(*(expr.free_symbols for expr in observed))
        return np.array([p.scale == "log" and p.symbol in symbols for p in self.parameters], bool)

    def phi(self, medians: Floats | None = None, eta: Floats | None = None) -> Floats:
        phi = (self.medians if medians is None else medians)[self.index]
        if eta is not None:
            phi[:, : self.n_varying] += eta
        return phi

    def natural(self, phi: Floats) -> dict[str, Floats]:
        """Every parameter and derived quantity, by name, for each row of `phi`."""
        values = {p.name: np.full(phi.shape[:-1], p.value) for p in self.model.parameters}
        for column, parameter in enumerate(self.parameters):
            values[parameter.name] = to_natural(phi[..., column], parameter.scale)
        symbols = {p.symbol: values[p.name] for p in self.model.parameters}
        for each in self.model.derived_quantities:
            values[each.name] = evaluate(each.expr, symbols) + np.zeros(phi.shape[:-1])
        return values

    def model_at(self, medians: Floats, omega: Floats) -> Model:
        """The model with these estimates as its values."""
        # A runaway estimate must not round onto the edge of its scale.
        edge = {"log": 700.0, "logit": 36.0, "linear": np.inf}
        values = {
            name: float(to_natural(min(max(median, -edge[scale]), edge[scale]), scale))
            for name, median, scale, estimated in zip(
                self.names, medians, self.scales, self.estimated, strict=True
            )
            if estimated
        }
        # Levels that these data lack are dropped, since their values are not this fit's.
        parameters = tuple(p if p.fixed else replace(p, levels=()) for p in self.model.parameters)
        model = self.model.copy(parameters=parameters).with_values(**values)
        return model.with_covariance(self.varying, omega).as_fitted()


def as_start(model: Model, data: Dataset) -> Model:
    """The model as the start of a fit, in which a level that is new to it begins at `value`."""
    check_complete(model)
    model = model.start_for(data)

    def opened(parameter: Parameter) -> Parameter:
        if parameter.name not in model.fitted_by_level:
            return parameter
        held = set(_levels(parameter, data)[0])
        return replace(parameter, levels=tuple(x for x in parameter.levels if x[0] in held))

    return model.copy(parameters=tuple(map(opened, model.parameters)), fitted_by_level=frozenset())


def _levels(parameter: Parameter, data: Dataset) -> tuple[list[str], Integers]:
    """The levels of a `by=` parameter that the data hold, and each cell's level."""
    assert parameter.by is not None
    labels, cell = (
        data.labels(parameter.by),
        np.repeat(np.arange(len(data.ids)), np.diff(data.starts)),
    )
    rows = np.flatnonzero(np.not_equal(labels, None))  # type: ignore[call-overload]
    levels, codes = np.unique(labels[rows].astype(str), return_inverse=True)
    level_of_cell = np.full(len(data.ids), -1)
    level_of_cell[cell[rows]] = codes
    remedy = f"{parameter.name!r} has by={parameter.by!r}, so give each cell one level."
    for empty in np.flatnonzero(level_of_cell < 0)[:1]:
        raise DataError(
            f"{data.where(data.starts[empty])}: cell {data.ids[empty]!r} has no "
            f"{parameter.by!r}. {remedy}"
        )
    for row in rows[level_of_cell[cell[rows]] != codes][:1]:
        raise DataError(
            f"{data.where(row)}: {parameter.by!r} changes within cell {data.ids[cell[row]]!r}. "
            f"{remedy} If ids repeat between experiments, make them distinct."
        )
    return levels.tolist(), level_of_cell


def _check_levels(parameter: Parameter, levels: list[str], fitted: bool, data: Dataset) -> None:
    """Refuse a level that would get the parameter's start value where another one is meant."""
    known = dict(parameter.levels)
    new = [level for level in levels if level not in known]
    if fitted and new:
        raise ModelError(
            f"{data.source}: the fit has no {parameter.name!r} for level {new[0]!r} of "
            f"{parameter.by!r}. {suggest(new[0], known)} Or give that level a value, with "
            f"with_values(**{{{f'{parameter.name}[{new[0]}]'!r}: ...}})."
        )
    unused = sorted(known.keys() - set(levels))
    spellings = {level.casefold() for level in new}
    for level in unused:
        if len(unused) == len(known) or level.casefold() in spellings:
            raise DataError(
                f"{data.source}: {parameter.name!r} has a value for level {level!r} of "
                f"{parameter.by!r}, which no cell has. {suggest(level, levels)}"
            )
