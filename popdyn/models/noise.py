"""The kinds of measurement noise that the ready models offer."""

import numpy as np
from sympy import sqrt

from popdyn.data import Dataset
from popdyn.errors import DataError, ModelError, suggest
from popdyn.messages import model_option
from popdyn.models.typical import TypicalTrace
from popdyn.symbolic.expressions import Expr
from popdyn.symbolic.model import Model

NOISES = ("constant", "proportional", "combined", "log")


def observe_value(
    m: Model, signal: Expr, floor: Expr, *, noise: str, correlated: bool, sd: float, c: float = 0.1
) -> None:
    """Observe `floor + signal` as the column `value`. `sd` and `c` are start values."""
    if noise not in NOISES:
        raise ModelError(f"{m.name} has noise={noise!r}. {suggest(noise, NOISES)}")
    if noise == "combined":
        size = sqrt(m.parameter("sd", sd) ** 2 + (m.parameter("c", c) * signal) ** 2)
    elif noise == "proportional":
        size = m.parameter("c", c) * signal
    else:
        size = m.parameter("sd", c if noise == "log" else sd)
    m.observe(
        "value",
        floor + signal,
        sd=size,
        scale="log" if noise == "log" else "linear",
        correlation_time=m.parameter("tau", 1) if correlated else None,
    )


def on_logs(model: Model) -> bool:
    return model.observations[0].scale == "log"


def check_positive(model: Model, data: Dataset) -> None:
    """Refuse what noise on logs cannot describe, with the remedy that a ready model has."""
    values = data.numbers("value")
    for row in np.flatnonzero(values <= 0)[:1] if on_logs(model) else ():
        raise DataError(
            f"{data.where(row)}: {data.label('value')!r} is {values[row]:g}, but {model.name} has "
            "noise on logs, which needs values above zero. Keep the background in the data, or "
            f"give {model_option('noise', 'combined')}."
        )


def guess_noise(model: Model, trace: TypicalTrace, guesses: dict[str, float]) -> dict[str, float]:
    """Start values for whatever `observe_value` declares, given those of the signal."""
    size = float(np.median(np.abs(trace.values))) or trace.extent
    relative = min(trace.noise / guesses.get("Ms", size), 1.0)
    return {
        "sd": trace.noise / size if on_logs(model) else trace.noise,
        "c": relative,
        "tau": float(np.median(np.diff(trace.times))),
    }
