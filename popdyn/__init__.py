"""How, and how much, single cells differ: declare a model once, and fit it with any estimator."""

from importlib import import_module
from typing import Any

from popdyn.errors import DataError, ModelError
from popdyn.runtime import sources as _sources  # noqa: F401 (see its docstring)
from popdyn.version import __version__

# Each public name is imported on first use, so that a fit does not pay for plots or samplers.
_HOMES = {
    "Model": "symbolic.model",
    "Gamma": "symbolic.parts",
    "Delay": "symbolic.parts",
    "read_sbml": "models.sbml",
    "Dataset": "data",
    "read_data": "data",
    "FOCE": "estimators.foce",
    "STS": "estimators.sts",
    "MBI": "estimators.mbi",
    "Fit": "results.fit",
    "load": "results.storage",
    "compare": "analysis.compare",
    "predict": "analysis.predict",
    "curves": "analysis.curves",
    "simulate": "analysis.simulate",
    "response_statistics": "analysis.response",
    "response_intervals": "analysis.response_intervals",
    "predictive_check": "analysis.predictive_check",
    "autocorrelation": "analysis.autocorrelation",
    "ebe_checks": "analysis.ebe_checks",
    "influence": "analysis.influence",
    "wild_values": "analysis.influence",
    "misfit": "analysis.influence",
    "individual_intervals": "analysis.individual_intervals",
    "observed_responses": "analysis.observed_responses",
    "profile": "analysis.profile",
    "bootstrap": "analysis.bootstrap",
    "marginal_loglik": "analysis.marginal",
    "hellinger": "analysis.heterogeneity",
    "steps_and_spread": "analysis.heterogeneity",
    "identifiability": "analysis.identifiability",
    "variability": "analysis.variability",
    "report": "reporting.report",
}
_MODULES = {"models": "models", "plot": "reporting.plot"}

__all__ = ["DataError", "ModelError", "__version__"]
__all__ += [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"popdyn.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"popdyn.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'popdyn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
