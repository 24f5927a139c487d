"""Changes to a model that need no Python."""
# ruff: noqa: RUF009 (_option gives a dataclasses.field)

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import popdyn
from popdyn.cli import parsing
from popdyn.cli.parsing import Entries, options_under
from popdyn.errors import ModelError

if TYPE_CHECKING:
    from popdyn.data import Dataset
    from popdyn.symbolic.model import Model

_SPREAD = 0.3

_option = options_under("The model (repeat any of these)")


@dataclass(kw_only=True)
class ModelOptions:
    option: Entries = _option(
        "NAME[=VALUE]", "An option of a ready model; see `popdyn models NAME`."
    )
    values: Entries = _option("NAME=VALUE", "A parameter's median, where a fit starts.", "--set")
    fix: Entries = _option("NAME[=VALUE]", "Hold a parameter's median.")
    shared: Entries = _option("NAME", "All cells have the same value of this parameter.")
    vary: Entries = _option("NAME[=SD]", "This parameter differs between cells.")
    by: Entries = _option("NAME=COLUMN", "A median for each level of a column.")
    covariate: Entries = _option("NAME=VALUE", "An input that is the same in every cell.")
    omega: str | None = _option("KIND", "full, or diagonal if parameters vary independently.")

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
