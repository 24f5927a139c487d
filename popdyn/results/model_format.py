"""A model as plain data, and back.

It is read by making each declaration again, so a model from a file has passed every check that
a model from a script has.
"""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from popdyn.results.plain import entry, require
from popdyn.symbolic import parts
from popdyn.symbolic.expressions import MAX_NODES, Expr, to_tree
from popdyn.symbolic.model import Model
from popdyn.symbolic.parameters import Prior
from popdyn.symbolic.rebuilding import from_tree
from popdyn.symbolic.validation import check_complete

MAX_DECLARATIONS = 2_000
_GROUPS = (
    "parameters",
    "covariates",
    "states",
    "doses",
    "events",
    "molecules",
    "pasts",
    "observations",
    "definitions",
    "derived_quantities",
)
_SETTINGS = ("name", "start", "blocks", "correlations", "population", "steady")


def pack_model(model: Model) -> dict[str, Any]:
    names = model.symbol_names()

    def pack(part: Any) -> Any:
        if hasattr(part, "free_symbols"):
            return _as_lists(to_tree(part, names))
        if isinstance(part, tuple):
            return [pack(member) for member in part]
        if is_dataclass(part):
            kept = [field.name for field in fields(part) if field.name != "symbol"]
            return {name: pack(getattr(part, name)) for name in kept}
        return part

    plain = {name: pack(getattr(model, name)) for name in (*_SETTINGS, *_GROUPS)}
    _check_size(plain)
    return plain


def unpack_model(plain: dict[str, Any]) -> Model:
    _check_size(plain)
    model = Model(entry(plain, "name", str), plain["start"], plain["blocks"])
    model.steady = entry(plain, "steady", bool)
    model.population = plain["population"]
    require(model.population in ("lognormal", "gamma"), "the population's family is unknown")
    for each in plain["parameters"]:
        _parameter(model, each)
    for each in plain["covariates"]:
        how = "linear" if entry(each, "linear", bool) else "step"
        levels = dict.fromkeys(entry(each, "levels", list), 0)
        model.covariate(each["column"], interpolate=how, levels=levels)
    _dynamics(model, plain)
    _correlations(model, entry(plain, "correlations", list))
    check_complete(model)
    return model.as_fitted()


def _as_lists(tree: Any) -> Any:
    return [_as_lists(branch) for branch in tree] if isinstance(tree, tuple) else tree


def _check_size(plain: dict[str, Any]) -> None:
    declarations = sum(len(entry(plain, group, list)) for group in _GROUPS)
    declarations += sum(len(each["levels"]) for each in plain["covariates"])
    declarations += sum(len(each["states"]) for each in plain["events"])
    require(
        declarations <= MAX_DECLARATIONS,
        f"the model is past the limit of {MAX_DECLARATIONS:,} declarations",
    )
    terms, pending = 0, [plain]
    while pending:
        part = pending.pop()
        terms += not (isinstance(part, list) and part)  # a function is counted by its name
        if isinstance(part, dict | list):
            pending.extend(part.values() if isinstance(part, dict) else part)
        require(terms <= MAX_NODES, f"the model is past the limit of {MAX_NODES:,} terms")


def _parameter(model: Model, each: dict[str, Any]) -> None:
    prior = None
    if (saved := each["prior"]) is not None:
        keywords = tuple((key, float(value)) for key, value in saved["keywords"])
        prior = Prior(
            entry(saved, "name", str), tuple(map(float, saved["args"])), keywords
        ).frozen()
    model.parameter(
        each["name"], each["value"], each["spread"], each["scale"], each["fixed"], prior, each["by"]
    )
    levels = tuple(dict(entry(each, "levels", list)).items())
    require(
        all(isinstance(level, str) and each["by"] for level, _ in levels),
        f"the levels of {each['name']!r} are not those of a column",
    )
    *earlier, last = model.parameters
    last = replace(last, levels=levels, constant=entry(each, "constant", bool))
    model.parameters = (*earlier, last)


def _dynamics(model: Model, plain: dict[str, Any]) -> None:
    def known() -> dict[str, Expr]:
        return {name: symbol for symbol, name in model.symbol_names().items()}

    def read(tree: Any) -> Expr | None:
        return None if tree is None else from_tree(tree, symbols)

    # Each kind of symbol is declared before the first expression that may use it.
    species = [model.species(each["name"]) for each in plain["molecules"]]
    symbols = known()
    states = [model.state(each["name"], read(each["initial"])) for each in plain["states"]]
    for each in plain["pasts"]:
        model.past(read(each["species"]), read(each["lag"]))
    symbols = known()

    for state, each in zip(states, plain["states"], strict=True):
        model.ode(state, read(each["rate"]))
    for each in plain["doses"]:
        terms = {key: read(each[key]) for key in ("duration", "lag", "fraction")}
        model.dose(read(each["state"]), each["column"], **terms)
    for each in plain["events"]:
        changes = zip(map(read, each["states"]), map(read, each["values"]), strict=True)
        after = entry(each, "after_samples", bool)
        model.event(read(each["at"]), dict(changes), after_samples=after)
    for symbol, each in zip(species, plain["molecules"], strict=True):
        delay = each["delay"]
        if delay is not None:
            kind = parts.Delay if "density" in delay else parts.Gamma
            delay = kind(**{key: read(tree) for key, tree in delay.items()})
        if each["birth"] is not None:
            model.birth(symbol, read(each["birth"]), delay)
        if each["death"] is not None:
            model.death(symbol, read(each["death"]))
    for each in plain["observations"]:
        keys = ("expr", "sd", "correlation_time", "lower", "upper", "df", "per_molecule")
        terms = {key: read(each[key]) for key in keys}
        model.observe(each["column"], scale=each["scale"], counts=each["counts"], **terms)
    for each in plain["definitions"]:
        model.define(each["name"], read(each["expr"]))
    for each in plain["derived_quantities"]:
        model.derived(each["name"], read(each["expr"]))


def _correlations(model: Model, saved: list[Any]) -> None:
    model.correlations = tuple((a, b, float(value)) for a, b, value in saved)
    place = {name: i for i, name in enumerate(model.varying)}
    matrix = np.eye(len(place))
    for a, b, value in model.correlations:
        require(a != b and model.correlated(a, b) and abs(value) <= 1, "Ω has a stray correlation")
        matrix[place[a], place[b]] = matrix[place[b], place[a]] = value
    require(not saved or np.linalg.eigvalsh(matrix)[0] > -1e-8, "Ω is not a covariance matrix")
