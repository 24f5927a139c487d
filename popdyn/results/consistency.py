"""What must hold between the parts of a saved fit, so that nothing fails after it is loaded."""

from typing import Any

import numpy as np

from popdyn.results.fit import Fit
from popdyn.results.plain import require

_COLUMNS = ["estimate", "se", "rse_percent", "lower", "upper"]


def check_consistent(fit: Fit) -> None:
    require(fit.method in ("FOCE", "STS", "MBI"), "its method is unknown")
    require(all(isinstance(key, str) for key in fit.settings), "its settings are malformed")
    require(all(isinstance(warning, str) for warning in fit.warnings), "a warning is not text")
    _check_data(fit)
    _check_tables(fit)
    _check_record(fit.record)
    _check_arrays(fit)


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
    require(
        set(_COLUMNS) <= set(estimates) and all(kind.kind == "f" for kind in estimates.dtypes),
        "the estimates lack a column",
    )
    wanted = {p.name for p in model.parameters if not (p.by or p.fixed)}
    require(wanted <= set(estimates.index), "the estimates are not those of the model")
    varying = set(model.varying)
    require(
        individuals.index.isin(fit.data.ids).all()
        and {*varying, *(f"eta_{name}" for name in varying)}
        <= set(individuals.select_dtypes(float)),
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
        and isinstance(at_zero, list | tuple)
        and all(isinstance(name, str) for name in at_zero)
        and isinstance(starts, list | tuple)
        and all(value is None or isinstance(value, float) or _is_count(value) for value in starts),
        "its record is malformed",
    )


def _check_arrays(fit: Fit) -> None:
    if (phi := fit.arrays.get("phi")) is not None:
        columns = sum(bool(p.varying or p.by or not p.fixed) for p in fit.model.parameters)
        require(
            phi.shape == (len(fit.data.ids), columns) and phi.dtype == np.float64,
            "the cells' parameters do not match the model and data",
        )
    shapes = {draws.shape[:2] for draws in (fit.draws or {}).values()}
    require(
        len(shapes) <= 1 and all(len(shape) == 2 and min(shape) > 0 for shape in shapes),
        "the draws are not all of the same chains",
    )


def _is_count(value: Any) -> bool:
    return isinstance(value, int | np.integer) and 0 <= int(value) < 2**53
