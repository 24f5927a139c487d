"""A model that can take its start values from the data."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from popdyn.data import Dataset, read_data
from popdyn.errors import ModelError
from popdyn.models.noise import check_positive, guess_noise
from popdyn.models.typical import TypicalTrace
from popdyn.symbolic.model import Model

Guess = Callable[[Model, TypicalTrace], dict[str, float]]

# How long a model may rest before time 0, as a fraction of the record. Much longer costs steps.
_REST = 0.025


class ReadyModel(Model):
    """`guess` reads the model's parameters, apart from those of the noise, off a typical trace."""

    def __init__(self, name: str, guess: Guess, start: float = 0) -> None:
        super().__init__(name, start)
        self.guess = guess
        self.defaults: dict[str, tuple[float, float | None]] = {}

    def finished(self) -> "ReadyModel":
        """Note the declared values and spreads, to tell them later from the user's own."""
        self.defaults = {p.name: (p.value, p.spread) for p in self.parameters}
        return self


def scaled_to(model: Model, data: Dataset | pd.DataFrame) -> Model:
    """A copy of a ready model with start values in the data's own units of time and value.

    Values and spreads that you have changed or fixed stay as they are. The model's `start` moves
    back if the data begin earlier. A birth-death model is returned unchanged, because every
    estimator takes its scales from the data.

    Raises:
        DataError: If the data plainly have another shape than the model.
    """
    if not isinstance(model, ReadyModel):
        if isinstance(model, Model) and model.molecules:
            return model.copy()
        raise ModelError(
            "scaled_to knows the shapes of the models in popdyn.models only. Give a model of your "
            "own its start values with with_values."
        )
    data = read_data(data)
    check_positive(model, data)
    trace = TypicalTrace.of(data)
    guesses = model.guess(model, trace)
    guesses |= guess_noise(model, trace, guesses)
    parameters = []
    for p in model.parameters:
        value, spread = model.defaults.get(p.name, (None, None))
        if p.value == value and not p.fixed:
            p = replace(p, value=guesses[p.name])
        if p.scale == "linear" and p.varying and p.spread == spread:
            p = replace(p, spread=0.1 * trace.extent)
        parameters.append(p)
    start = min(data.times.min(), max(model.start, -_REST * data.times.max()))
    return model.copy(parameters=tuple(parameters), start=float(start))
