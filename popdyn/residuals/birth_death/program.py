"""A process's expressions as machine code for the birth-death kernels."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import sympy

from popdyn.codegen.formulas import compile_formulas
from popdyn.codegen.lanes import workspace
from popdyn.population import cell_parameters
from popdyn.residuals.birth_death.kernels import any_delay, feedback, gamma_delay, traces
from popdyn.residuals.birth_death.kernels.gamma_lanes import Functions
from popdyn.residuals.birth_death.kernels.traces import Formula, Program, Scratch
from popdyn.residuals.birth_death.process import Curve, Process
from popdyn.residuals.observations import Integers
from popdyn.symbolic.expressions import Expr
from popdyn.symbolic.model import Model

_SCALES = {"linear": traces.LINEAR, "log": traces.LOG, "logit": traces.LOGIT}
_SPARE_ROWS = max(any_delay.SPARE_ROWS, feedback.SPARE_ROWS, gamma_delay.SPARE_ROWS)


@dataclass(frozen=True)
class Compiled:
    program: Program
    scales: Integers  # of the columns of phi
    density: Formula | None
    regulation: Formula | None

    def scratch(self, n_duals: int) -> Scratch:
        """Fresh working memory for a kernel, which no two threads may share."""
        work = workspace(self.program.spare + _SPARE_ROWS)
        return Scratch(work, np.zeros(n_duals), workspace(n_duals))


def constant_symbols(model: Model) -> list[Expr]:
    """The columns of `Design.constants`."""
    in_phi = cell_parameters(model)
    fixed = [parameter.symbol for parameter in model.parameters if parameter not in in_phi]
    return [*fixed, *(covariate.symbol for covariate in model.covariates)]


def compile_process(model: Model, process: Process) -> Compiled:
    parameters = [parameter.symbol for parameter in cell_parameters(model)]
    x, time = sympy.Dummy("x", real=True), sympy.Dummy("time", real=True)
    inputs = [x, time, *parameters, *constant_symbols(model)]
    quantities = list(process.quantities)
    curves: dict[str, tuple[Curve, list[Expr], int]] = {}
    if (curve := process.density) is not None:
        present = curve.expr * _exposure(quantities[traces.DEATH], time - curve.variable)
        curves["density"] = curve, [curve.expr, present], len(quantities)
        quantities += curve.breakpoints
    if (curve := process.regulation) is not None:
        curves["regulation"] = curve, [curve.expr], len(quantities)
        quantities += [*curve.breakpoints, *(_jump(curve, at) for at in curve.breakpoints)]

    by = [(), *((parameter,) for parameter in parameters)]
    outputs = {"quantities": [(expr, each) for expr in quantities for each in by]}
    for name, (curve, exprs, _) in curves.items():
        renamed = [expr.xreplace({curve.variable: x}) for expr in exprs]
        outputs[name] = [(expr, each) for expr in renamed for each in ((), (x,), *by[1:])]
    libraries = {name: compile_formulas(inputs, wanted) for name, wanted in outputs.items()}
    source = max(library.n_rows for library in libraries.values())
    target = source + len(inputs)
    rows = source, target, target + max(map(len, outputs.values()))

    formulas = {}
    for name, (curve, exprs, first) in curves.items():
        used = {min(k, 62) for k, symbol in enumerate(parameters) if exprs[-1].has(symbol)}
        address, bits = libraries[name].addresses["formulas"], sum(1 << k for k in used)
        sizes = len(parameters), first, len(curve.breakpoints)
        formulas[name] = Formula(address, bits, *rows, *sizes)
    program = Program(libraries["quantities"].addresses["formulas"], len(quantities), *rows)
    scales = np.array([_SCALES[p.scale] for p in cell_parameters(model)], dtype=np.int64)
    return Compiled(program, scales, formulas.get("density"), formulas.get("regulation"))


@cache
def vector_functions() -> Functions:
    """With `spare` just past the rows that they work in."""
    x, n, log_gamma, death, span = sympy.symbols("x n log_gamma death span", cls=sympy.Dummy)
    height, born = sympy.exp(n * sympy.log(x) - x - log_gamma), _exposure(death, span)
    bell = compile_formulas([x, n, log_gamma], [(sympy.log(x), ()), (height, ())])
    fading = compile_formulas(
        [death, span], [(sympy.exp(-death * span), ()), (born, ()), (born, (death,))]
    )
    spare = max(bell.n_rows, fading.n_rows)
    return Functions(bell.addresses["formulas"], fading.addresses["formulas"], spare)


def _exposure(death: Expr, span: Expr) -> Expr:
    """(1 - exp(-death span)) / death, which keeps its digits as the death rate goes to zero."""
    if death == 0:
        return span
    x = death * span
    series = span * (1 - x / 2 + x**2 / 6 - x**3 / 24 + x**4 / 120)
    return sympy.Piecewise((series, x < 0.005), ((1 - sympy.exp(-x)) / death, True))


def _jump(curve: Curve, at: Expr) -> Expr:
    """The function's rise across a breakpoint; none below zero, where no molecules are."""
    place = sympy.Max(at, 0)
    below, above = place * (1 - 1e-12), place * (1 + 1e-12) + 1e-300
    with sympy.evaluate(False):
        low, high = (curve.expr.xreplace({curve.variable: side}) for side in (below, above))
        return high - low
