"""Why a cell's moments or simulation failed, in words."""

import numpy as np

from popdyn.codegen.interpreter import evaluate
from popdyn.errors import ModelError
from popdyn.population import Population
from popdyn.population.scales import to_natural
from popdyn.residuals.birth_death.design import unit_table
from popdyn.residuals.birth_death.kernels import traces
from popdyn.residuals.birth_death.kernels.exact_births import MAX_MOLECULES, MAX_PENDING
from popdyn.residuals.birth_death.kernels.gamma_delay import MAX_SHAPE
from popdyn.residuals.birth_death.process import Process
from popdyn.residuals.birth_death.program import Compiled, constant_symbols
from popdyn.residuals.birth_death.runner import Runner
from popdyn.residuals.observations import Floats

_TINY = np.nextafter(0, 1)
_RANGES = {
    traces.RATE: ("birth rate", 0, np.inf, "zero or more"),
    traces.DEATH: ("death rate", 0, np.inf, "zero or more"),
    traces.SHAPE: ("shape of the delay", 0, MAX_SHAPE, f"between 0 and {MAX_SHAPE:,.0f}"),
    traces.STEP_TIME: ("time of a step of the delay", _TINY, np.inf, "above zero"),
    traces.PER_MOLECULE: ("signal per molecule", _TINY, np.inf, "above zero"),
    traces.SD: ("sd", -np.inf, np.inf, "a number"),
    traces.OFFSET: ("offset", -np.inf, np.inf, "a number"),
    traces.LAG: ("lag of the feedback", 0, np.inf, "zero or more"),
    traces.THRESHOLD: ("level that stops births", _TINY, np.inf, "above zero"),
}
_CAUSES = {
    traces.BAD_QUANTITY: "the birth rate is negative or not a number at some level of the "
    "species, or a breakpoint is not a number. Keep the rate above zero with sympy.Max(0, ...).",
    traces.BAD_DENSITY: "the density of the delay is negative, not a number, or does not "
    "integrate to one over positive times. Normalise it for all values of its parameters. A very "
    "narrow peak, or a strong singularity away from zero, cannot be integrated: widen it.",
    traces.IMPOSSIBLE: "its counts cannot happen, as they rise before any birth can have ended or "
    "fall with no deaths. Start from a shorter delay, or drop counts=True if the counts are noisy.",
    traces.NOT_FINITE: "the moments overflow or are not numbers. Start from values nearer the "
    "scale of the data.",
    traces.TOO_MANY_EVENTS: f"exact simulation needs over {MAX_MOLECULES:,} molecules, or over "
    f"{MAX_PENDING:,} at once with feedback. Raise the signal per molecule, lower the birth "
    "rate or shorten the record.",
}


def quantities_at(
    population: Population, process: Process, phi: Floats, constants: Floats
) -> Floats:
    """The process's quantities, in the last axis, for rows of phi and their constants."""
    values = dict(zip(constant_symbols(population.model), constants.T, strict=True))
    for column, parameter in enumerate(population.parameters):
        values[parameter.symbol] = to_natural(phi[..., column], parameter.scale)
    zeros = np.zeros(phi.shape[:-1])
    return np.stack([evaluate(expr, values) + zeros for expr in process.quantities], axis=-1)


def describe_failure(
    population: Population, process: Process, phi: Floats, constants: Floats, cell: str, code: int
) -> str:
    phi = np.ravel(phi)
    pairs = zip(population.parameters, phi.tolist(), strict=True)
    values = ", ".join(f"{p.name} = {to_natural(free, p.scale):.4g}" for p, free in pairs)
    place = f"Cell {cell!r} of model {population.model.name!r}" + (values and f", at {values}")
    if code == traces.OK:
        return f"{place}, has no fault."
    for quantity, number in enumerate(quantities_at(population, process, phi, constants)):
        name, low, high, allowed = _RANGES[quantity]
        if not (np.isfinite(number) and low <= number <= high):
            return (
                f"{place}: the {name} is {number:.4g}, and must be finite and {allowed}. "
                "Check its expression, its parameters and its covariates."
            )
    return f"{place}: {_CAUSES[code]}"


def check_density(
    population: Population, process: Process, compiled: Compiled, design: traces.Design, cell: str
) -> None:
    """Refuse a Delay that is no density for the first cell at the model's own values."""
    if process.density is None:
        return
    times = np.linspace(0, design.times.max(initial=0), 100)
    probe = design._replace(units=unit_table(0, np.array([100])), times=times, values=0 * times)
    phi = population.phi()[:1]
    runner = Runner(compiled, probe, None if compiled.regulation is None else times[1] or 1.0)
    if runner.run(phi, np.zeros(1, np.int64), 0)[0][0] == traces.BAD_DENSITY:
        raise ModelError(
            describe_failure(
                population, process, phi, design.constants[0], cell, traces.BAD_DENSITY
            )
        )
