"""Which estimators to run, with what settings, and where."""
# ruff: noqa: RUF009 (_option gives a dataclasses.field)

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import typer

import popdyn
from popdyn.cli import parsing
from popdyn.cli.fit_folder import METHODS
from popdyn.cli.parsing import Entries, options_under
from popdyn.errors import ModelError, suggest

Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="ADDRESS", help="Run on this dask scheduler, as in tcp://node:8786."
    ),
]


@contextmanager
def executor_at(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    from popdyn.runtime.tasks import scheduler

    with scheduler(address) as executor:
        yield executor


_option = options_under("The estimators")

# The estimator that each setting is for.
_OWNERS = {
    "starts": "foce",
    "errors": "foce",
    "outlier_fold": "sts",
    "likelihood": "mbi",
    "population": "mbi",
    "chains": "mbi",
    "ess": "mbi",
    "max_draws": "mbi",
}


@dataclass(kw_only=True)
class MethodOptions:
    method: Entries = _option("NAME", "foce (the default), sts or mbi. Repeat it to compare them.")
    seed: int = _option("N", "For MBI's chains and FOCE's further starts.", default=0)
    starts: int | None = _option("N", "FOCE: try this many starts, and keep the best.")
    errors: str | None = _option("KIND", "FOCE: hessian (the default) or sandwich.")
    outlier_fold: float | None = _option(
        "X", "STS: leave out cells this many times from the median."
    )
    likelihood: str | None = _option("KIND", "MBI: independent is that of Kim et al. 2022.")
    population: str | None = _option("KIND", "MBI: lognormal (the default) or gamma.")
    chains: int | None = _option("N", "MBI: the number of chains.")
    ess: int | None = _option("N", "MBI: draw until this effective sample size.")
    max_draws: int | None = _option("N", "MBI: the most draws of each chain.")

    def estimators(self) -> dict[str, Any]:
        """By name, in the order given."""
        names = [name.lower() for name in parsing.names(self.method)] or ["foce"]
        for name in names:
            if name not in METHODS:
                raise ModelError(f"--method is {name!r}. {suggest(name, METHODS)}")
        settings: dict[str, dict[str, Any]] = {
            name: {} if name == "sts" else {"seed": self.seed} for name in names
        }
        for setting, owner in _OWNERS.items():
            if (value := getattr(self, setting)) is None:
                continue
            if owner not in settings:
                raise ModelError(
                    f"--{setting.replace('_', '-')} is a setting of {owner.upper()}. Add "
                    f"--method {owner}, or leave it out."
                )
            settings[owner][setting] = value
        return {name: getattr(popdyn, name.upper())(**given) for name, given in settings.items()}
