"""Changes to a model that need no Python."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import popdyn
from popdyn.cli import parsing
from popdyn.errors import ModelError

if TYPE_CHECKING:
    from popdyn.data import Dataset
    from popdyn.symbolic.model import Model

_SPREAD = 0.3

Entries = list[str] | None
_option = parsing.options_under("The model (repeat any of these)")


@dataclass(kw_only=True)
class ModelOptions:
    option: Annotated[
        Entries,
        _option(
            "--option", "NAME[=VALUE]", "An option of a ready model; see `popdyn models NAME`."
        ),
    ] = None
    values: Annotated[
        Entries, _option("--set", "NAME=VALUE", "A parameter's median, where a fit starts.")
    ] = None
    fix: Annotated[Entries, _option("--fix", "NAME[=VALUE]", "Hold a parameter's median.")] = None
    shared: Annotated[
        Entries, _option("--shared", "NAME", "All cells have the same value of this parameter.")
    ] = None
    vary: Annotated[
        Entries, _option("--vary", "NAME[=SD]", "This parameter differs between cells.")
    ] = None
    by: Annotated[
        Entries, _option("--by", "NAME=COLUMN", "A median for each level of a column.")
    ] = None
    covariate: Annotated[
        Entries, _option("--covariate", "NAME=VALUE", "An input that is the same in every cell.")
    ] = None
    omega: Annotated[
        str | None,
        _option("--omega", "KIND", "full, or diagonal if parameters vary independently."),
    ] = None

    def applied(self, model: "Model", data: "Dataset | None" = None) -> "Model":
        """The changed model. With data, a ready one takes its other start values from them."""
        values = {
            name: parsing.number(text, f"--set {name}")
            for name, text in parsing.pairs(self.values, "--set").items()
        }
        scaled = data is not None and isinstance(model, popdyn.models.ReadyModel)
        model = self._with_levels(model).with_values(**values)
        for name, text in parsing.pairs(self.fix, "--fix", alone=True).items():
            if text is None and name not in values and (scaled or model.molecules):
                raise ModelError(f"--fix {name} needs a value in your data's units: {name}=VALUE.")
            own = model.parameter_named(name).value
            held = own if text is None else parsing.number(text, f"--fix {name}")
            model = model.with_fixed(**{name: held})
        if scaled:
            model = popdyn.models.scaled_to(model, data)
        model = model.with_spread(**self._spreads(model))
        return model.with_blocks(self.omega) if self.omega else model

    def _with_levels(self, model: "Model") -> "Model":
        columns = parsing.pairs(self.by, "--by")
        changed = {
            k: replace(model.parameter_named(k), by=v, levels=()) for k, v in columns.items()
        }
        return model.copy(parameters=tuple(changed.get(p.name, p) for p in model.parameters))

    def _spreads(self, model: "Model") -> dict[str, float | None]:
        spreads: dict[str, float | None] = dict.fromkeys(parsing.names(self.shared))
        for name, text in parsing.pairs(parsing.names(self.vary), "--vary", alone=True).items():
            if name in spreads:
                raise ModelError(f"{name!r} is given to both --shared and --vary. Keep one.")
            p = model.parameter_named(name)
            usual = p.spread or _SPREAD * ((p.scale == "linear" and abs(p.value)) or 1)
            spreads[name] = usual if text is None else parsing.number(text, f"--vary {name}")
        return spreads
