"""The population: from θ, and a cell's standard normal z, to that cell's parameters.

θ is every median, and then the lower triangular factor U of Ω = U U', row by row. A cell has
`phi = X β + η`, where β is the medians, and η = U z for the parameters that vary. All are on the
parameters' unconstrained scales. No code outside this package knows how θ is laid out.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from popdyn.arrays import Floats, Integers, Mask
from popdyn.codegen.interpreter import evaluate
from popdyn.data import Dataset
from popdyn.population.design import Design, levels_of
from popdyn.population.families import Family, family_of
from popdyn.population.scales import to_free, to_natural
from popdyn.symbolic.model import Model
from popdyn.symbolic.parameters import Parameter
from popdyn.symbolic.validation import check_complete


def cell_parameters(model: Model) -> tuple[Parameter, ...]:
    """The columns of `phi`: varying parameters, then the others that are not plain constants."""
    varying = [p for p in model.parameters if p.varying]
    return (*varying, *(p for p in model.parameters if not p.varying and (p.by or not p.fixed)))


def factor_of(omega: Floats) -> Floats:
    """The lower triangular U with U U' = Ω, which may be singular."""
    factor = np.zeros(omega.shape)
    for j in range(len(omega)):
        column = omega[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > 1e-14 * omega[j, j]:
            factor[j:, j] = column / np.sqrt(column[0])
    return factor


@dataclass(frozen=True)
class Population:
    """A model's population of the cells of a Dataset. Its own values are the model's."""

    model: Model
    parameters: tuple[Parameter, ...]  # one for each column of phi
    n_varying: int
    design: Design
    medians: Floats

    @classmethod
    def of(cls, model: Model, data: Dataset) -> "Population":
        parameters = cell_parameters(model)
        design, medians = Design.of(parameters, data, model.fitted_by_level), []
        values: list[dict[str | None, float]] = [dict(p.levels) for p in parameters]
        for column, level in zip(design.owner, design.levels, strict=True):
            parameter = parameters[column]
            value = values[column].get(level, parameter.value)
            medians.append(float(to_free(value, parameter.scale)))
        return cls(model, parameters, len(model.varying), design, np.array(medians))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the medians."""
        return self.design.names

    @property
    def owner(self) -> Integers:
        """For each median, its column of phi."""
        return self.design.owner

    @property
    def index(self) -> Integers:
        """Cells by columns of phi: the position of the median."""
        return self.design.index

    @property
    def family(self) -> Family:
        return family_of(self.model)

    @cached_property
    def factor(self) -> Floats:
        return factor_of(self.model.omega_matrix())

    @property
    def theta(self) -> Floats:
        return self.pack(self.medians, self.factor)

    def pack(self, medians: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """θ, or anything else with an entry for each of its entries. Leading axes are kept."""
        return np.concatenate([medians, factor.reshape(*medians.shape[:-1], self.n_varying**2)], -1)

    def split(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The medians and U, as `pack` takes them."""
        size, count = self.n_varying, len(self.medians)
        return theta[..., :count], theta[..., count:].reshape(*theta.shape[:-1], size, size)

    @property
    def free(self) -> Mask:
        """Which entries of θ are estimated."""
        return self.pack(self.estimated, np.tril(self.correlated))

    @property
    def theta_columns(self) -> Integers:
        """For each entry of θ, the column of phi whose units it has."""
        return self.pack(self.owner, np.indices((self.n_varying,) * 2)[0])

    @property
    def linear(self) -> Mask:
        """Which columns of phi are on the linear scale, and so have the user's units."""
        return np.array([p.scale == "linear" for p in self.parameters], dtype=bool)

    @property
    def varying(self) -> list[str]:
        return [parameter.name for parameter in self.parameters[: self.n_varying]]

    @property
    def estimated(self) -> Mask:
        """Which medians are not fixed."""
        return np.array([not self.parameters[column].fixed for column in self.owner], dtype=bool)

    @property
    def scales(self) -> list[str]:
        """The scale of each median."""
        return [self.parameters[column].scale for column in self.owner]

    @cached_property
    def correlated(self) -> Mask:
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
    def noise_terms(self) -> Mask:
        """Which columns of phi are positive sizes of noise, for which zero is an answer."""
        in_noise = [each.sd for each in self.model.observations if each.sd is not None]
        observed = [each.expr for each in self.model.observations]
        symbols = set().union(*(sd.free_symbols for sd in in_noise))
        symbols -= set().union(*(expr.free_symbols for expr in observed))
        return np.array([p.scale == "log" and p.symbol in symbols for p in self.parameters], bool)

    def phi(self, medians: Floats | None = None, eta: Floats | None = None) -> Floats:
        """A row for each cell; by default, its medians."""
        phi = self.design.apply(self.medians if medians is None else medians)
        if eta is not None:
            phi[:, : self.n_varying] += eta
        return phi

    def eta(self, phi: Floats, medians: Floats | None = None) -> Floats:
        return (phi - self.phi(medians))[:, : self.n_varying]

    def phi_at(self, theta: Floats, z: Floats, cells: Integers) -> Floats:
        """A row for each row of z, with the levels of each of `cells`."""
        medians, factor = self.split(theta)
        phi = self.design.take(cells).apply(medians)
        phi[:, : self.n_varying] += self.family.eta(factor, z)
        return phi

    def draw(self, rng: np.random.Generator, cells: Integers) -> Floats:
        """phi of a new cell with the levels of each of these."""
        self.family.check(self.parameters[: self.n_varying])
        return self.phi_at(self.theta, rng.standard_normal((len(cells), self.n_varying)), cells)

    def columns_of(self, other: "Population") -> Integers:
        """Where each of the other's columns of phi is, when other parameters vary in it."""
        names = [p.name for p in self.parameters]
        return np.array([names.index(p.name) for p in other.parameters], dtype=np.int64)

    def theta_from(self, other: "Population", theta: Floats) -> Floats:
        """Rows of θ for the same model on other data. A level that those lack keeps its value."""
        medians, factors = other.split(theta)
        places = {name: k for k, name in enumerate(other.names)}
        place = np.array([places.get(name, -1) for name in self.names], dtype=np.int64)
        return self.pack(np.where(place >= 0, medians[..., place], self.medians), factors)

    def natural(self, phi: Floats) -> dict[str, Floats]:
        """Every parameter and derived quantity, by name, for each row of `phi`."""
        values = {p.name: np.full(phi.shape[:-1], p.value) for p in self.model.parameters}
        for column, parameter in enumerate(self.parameters):
            values[parameter.name] = to_natural(phi[..., column], parameter.scale)
        symbols = {p.symbol: values[p.name] for p in self.model.parameters}
        for each in self.model.derived_quantities:
            values[each.name] = evaluate(each.expr, symbols) + np.zeros(phi.shape[:-1])
        return values

    def model_at(self, theta: Floats) -> Model:
        """The model with these estimates as its values."""
        medians, factor = self.split(theta)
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
        return model.with_covariance(self.varying, factor @ factor.T).as_fitted()


def as_start(model: Model, data: Dataset) -> Model:
    """The model as the start of a fit, in which a level that is new to it begins at `value`."""
    check_complete(model)
    model = model.start_for(data)

    def opened(parameter: Parameter) -> Parameter:
        if parameter.name not in model.fitted_by_level:
            return parameter
        held = set(levels_of(parameter, data)[0])
        return replace(parameter, levels=tuple(x for x in parameter.levels if x[0] in held))

    return model.copy(parameters=tuple(map(opened, model.parameters)), fitted_by_level=frozenset())
