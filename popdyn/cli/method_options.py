"""Which estimators to run, with what settings, and where."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import typer

import popdyn
from popdyn.cli import parsing
from popdyn.cli.fit_folder import METHODS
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


_option = parsing.options_under("The estimators")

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
    method: Annotated[
        list[str] | None,
        _option("--method", "NAME", "foce (the default), sts or mbi. Repeat it to compare them."),
    ] = None
    seed: Annotated[int, _option("--seed", "N", "For MBI's chains and FOCE's further starts.")] = 0
    starts: Annotated[
        int | None, _option("--starts", "N", "FOCE: try this many starts, and keep the best.")
    ] = None
    errors: Annotated[
        str | None, _option("--errors", "KIND", "FOCE: hessian (the default) or sandwich.")
    ] = None
    outlier_fold: Annotated[
        float | None,
        _option("--outlier-fold", "X", "STS: leave out cells this many times from the median."),
    ] = None
    likelihood: Annotated[
        str | None,
        _option("--likelihood", "KIND", "MBI: independent is that of Kim et al. 2022."),
    ] = None
    population: Annotated[
        str | None, _option("--population", "KIND", "MBI: lognormal (the default) or gamma.")
    ] = None
    chains: Annotated[int | None, _option("--chains", "N", "MBI: the number of chains.")] = None
    ess: Annotated[
        int | None, _option("--ess", "N", "MBI: draw until this effective sample size.")
    ] = None
    max_draws: Annotated[
        int | None, _option("--max-draws", "N", "MBI: the most draws of each chain.")
    ] = None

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
