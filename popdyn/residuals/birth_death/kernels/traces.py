"""What the birth-death kernels share: their arguments, and where things lie in their workspaces."""

from typing import Any, NamedTuple

from popdyn.codegen.compiling import inlined
from popdyn.codegen.lanes import LANES

# The quantities of one cell, as duals. The breakpoints of its formulas follow them.
RATE, DEATH, SHAPE, STEP_TIME, PER_MOLECULE, SD, OFFSET, LAG, THRESHOLD = range(9)
N_QUANTITIES = 9

# What a likelihood notes for each observation. The value of SPREAD is the weight that its slopes
# have in the information, beside those of MEAN.
MEAN, VARIANCE, SPREAD, GAIN, DECAY, CARRIED = range(6)
N_NOTES = 6

# The columns of Design.units.
FIRST, COUNT, COPIES, SCATTER = range(4)

LINEAR, LOG, LOGIT = range(3)

OK, BAD_QUANTITY, BAD_DENSITY, IMPOSSIBLE, NOT_FINITE, TOO_MANY_EVENTS = range(6)

# A formula's inputs begin with two free variables, which the parameters and constants follow.
N_VARIABLES = 2


class Program(NamedTuple):
    """The formulas of a cell's quantities, each with its derivatives by every parameter."""

    address: int
    n_quantities: int
    source: int  # the row of the workspace where every formula's inputs begin
    target: int  # and its outputs
    spare: int  # the first row after those


class Formula(NamedTuple):
    """A function of the free variables, with derivatives by the first and by every parameter."""

    address: int
    uses: int  # a bit for each parameter in it; the last bit stands for all later ones too
    source: int
    target: int
    spare: int
    n_parameters: int
    first_breakpoint: int  # among the cell's quantities; a regulation's are followed by its jumps
    n_breakpoints: int


class Design(NamedTuple):
    """Units of one trace, or of the mean of several with their scatter about it."""

    units: Any
    times: Any  # since the model's start
    values: Any
    constants: Any  # by unit: fixed parameters and covariates
    floor: float  # delta, the resolution of the values


class Scratch(NamedTuple):
    work: Any  # the rows of the generated functions
    numbers: Any  # with `slopes`, a row of duals
    slopes: Any


@inlined
def uses(formula: Formula, parameter: int) -> int:
    return (formula.uses >> min(parameter, 62)) & 1


@inlined
def dot(work: Any, a: int, b: int) -> float:
    """The sum over the lanes of the product of two rows."""
    total = 0.0
    for lane in range(LANES):
        total += work[a, lane] * work[b, lane]
    return total
