"""What must hold between the parts of a saved fit, so that nothing fails after it is loaded."""

from numbers import Real
from typing import Any

import numpy as np

from popdyn.population import Population
from popdyn.results.fit import Fit
from popdyn.results.plain import require

_COLUMNS = ["estimate", "se", "rse_percent", "lower", "upper"]
_ESTIMATES = "phi", "whole", "z"


def check_consistent(fit: Fit) -> None:
    require(fit.method in ("FOCE", "STS", "MBI"), "its method is unknown")
    require(all(isinstance(warning, str) for warning in fit.warnings), "a warning is not text")
    _check_settings(fit.settings)
    _check_data(fit)
    _check_tables(fit)
    _check_record(fit.record)
    population = Population.of(fit.model, fit.data)
    _check_arrays(fit, population)
    _check_estimates(fit, population)


def _check_settings(settings: dict[str, Any]) -> None:
    require(
        all(isinstance(key, str) for key in settings)
        and _is_count(settings.get("starts", 1))
        and isinstance(settings.get("outlier_fold") or 0, Real)
        and isinstance(settings.get("likelihood", ""), str),
        "its settings are malformed",
    )


def _check_data(fit: Fit) -> None:
    model, data = fit.model, fit.data
    present = sum(int(np.isfinite(data.numbers(x.column)).sum()) for x in model.observations)
    require(0 < fit.n_observations <= present, "its count of observations is not the data's")
    require(_is_count(fit.n_parameters), "its count of parameters is malformed")
    for column in [c.column for c in model.covariates] + [p.by for p in model.parameters if p.by]:
        data.column(column)
    for dose in model.doses:
        data.numbers(dose.column)


def _check_tables(fit: Fit) -> None:
    model, estimates, individuals = fit.model, fit.estimates, fit.individuals
    keys = (*estimates.axes, individuals.index, fit.shrinkage.index)
    require(
        all(labels.is_unique for labels in keys)
        and all(isinstance(x, str) for labels in (*keys, individuals.columns) for x in labels),
        "a table's labels are not distinct names",
    )
    columns = {*_COLUMNS, "ess", "rhat"} if fit.method == "MBI" else set(_COLUMNS)
    require(
        columns <= set(estimates) and all(kind.kind == "f" for kind in estimates.dtypes),
        "the estimates lack a column",
    )
    wanted = {p.name for p in model.parameters if not (p.by or p.fixed)}
    require(wanted <= set(estimates.index), "the estimates are not those of the model")
    varying = set(model.varying)
    require(
        individuals.index.isin(fit.data.ids).all()
        and {*varying, *(f"eta_{name}" for name in varying)}
        <= set(individuals.select_dtypes(float))
        and (fit.method != "STS" or "status" in individuals),
        "the table of cells does not match the model and data",
    )
    require(
        set(fit.shrinkage.index) <= varying and (fit.shrinkage.dtype.kind == "f" or not varying),
        "the shrinkage is not that of the model's varying parameters",
    )


def _check_record(record: dict[str, Any]) -> None:
    starts, at_zero = record.get("starts") or [], record.get("at_zero", [])
    require(
        isinstance(record.get("message", ""), str)
        and _is_count(record.get("missing", 0))
        and isinstance(record.get("priors", {}), dict)
        and isinstance(at_zero, list | tuple)
        and all(isinstance(name, str) for name in at_zero)
        and isinstance(starts, list | tuple)
        and all(value is None or isinstance(value, float) or _is_count(value) for value in starts),
        "its record is malformed",
    )


def _array_shapes(fit: Fit, population: Population) -> dict[str, tuple[int | None, ...]]:
    """The arrays that analyses read from a fit by this method. None stands for any length."""
    cells, varying = len(fit.data.ids), population.n_varying
    phi, whole = population.index.shape, len(population.medians) + varying**2
    shapes: dict[str, tuple[int | None, ...]] = {"phi": phi, "whole": (whole,)}
    if fit.method != "STS":
        shapes["conditional"] = cells, varying, varying
    if fit.method == "FOCE":
        shapes["z"] = cells, varying
    if fit.method == "MBI":
        shapes |= {"phi_lower": phi, "phi_upper": phi, "phi_draws": (None, *phi)}
        shapes["whole_draws"] = None, whole
    elif fit.converged or fit.arrays.keys() & {"root", "flat"}:
        shapes |= {"root": (whole, None), "flat": (whole, None)}
    return shapes


def _check_arrays(fit: Fit, population: Population) -> None:
    for name, shape in _array_shapes(fit, population).items():
        require(name in fit.arrays, f"it lacks the array {name!r}")
        array = fit.arrays[name]
        require(
            array.dtype == np.float64
            and array.ndim == len(shape)
            and all(n in (None, found) for n, found in zip(shape, array.shape, strict=True))
            and (shape[0] is not None or len(array) > 0)
            and (name not in _ESTIMATES or bool(np.isfinite(array).all())),
            f"its array {name!r} does not match the model and data",
        )
    for name in fit.arrays.keys() & {"summarised", "unfitted"}:
        mask = fit.arrays[name]
        require(mask.dtype == bool and mask.shape == (len(fit.data.ids),), f"{name!r} is malformed")
    require((fit.method == "MBI") == bool(fit.draws), "its draws do not match its method")
    shapes = {draws.shape[:2] for draws in (fit.draws or {}).values()}
    require(
        len(shapes) <= 1 and all(len(shape) == 2 and min(shape) > 0 for shape in shapes),
        "the draws are not all of the same chains",
    )


def _check_estimates(fit: Fit, population: Population) -> None:
    """Some analyses read the estimates from the model, and others from the arrays."""
    medians, factor = np.split(fit.arrays["whole"], [len(population.medians)])
    factor = factor.reshape(population.n_varying, population.n_varying)
    with np.errstate(over="ignore"):
        variances = (factor**2).sum(axis=1)
    # As the model holds them, which is within the edges of their scales.
    held = Population.of(population.model_at(medians, fit.model.omega_matrix()), fit.data).medians
    require(
        np.allclose(held, population.medians, rtol=1e-6, atol=1e-6)
        and np.allclose(variances, fit.model.omega_matrix().diagonal(), rtol=1e-6, atol=1e-12),
        "its model is not at its estimates",
    )


def _is_count(value: Any) -> bool:
    return isinstance(value, int | np.integer) and 0 <= int(value) < 2**53
