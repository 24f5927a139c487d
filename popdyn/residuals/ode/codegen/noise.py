"""One observation's density and expected information, for each kind of noise."""

import math
from dataclasses import dataclass, replace

from popdyn.codegen import functions
from popdyn.codegen.functions import exp, log
from popdyn.codegen.graph import Node
from popdyn.residuals.ode.codegen import layout
from popdyn.residuals.ode.codegen.equations import Output
from popdyn.residuals.ode.codegen.jumps import rounded
from popdyn.residuals.ode.codegen.system import System


@dataclass(frozen=True)
class Reading:
    """An observation under the model, on the scale of its noise."""

    mean: Node  # given the earlier observations
    variance: Node
    prediction: Node  # given none
    total_variance: Node
    persistence: Node
    deviance: Node
    # The information is the sum of weight * grad(quantity) grad(quantity)^T over these pairs.
    information: list[tuple[Node, Node]]
    memory: dict[Node, Node]  # inputs that a filter carries on, and their next values


def reading(system: System, number: int) -> Reading:
    output, graph = system.equations.outputs[number], system.graph
    prediction, total_variance = rounded(system, output.mean), rounded(system, output.variance)
    raw = value = graph.input(layout.VALUE)
    if output.logarithmic:
        prediction, value = log(prediction), log(raw)

    mean, variance, persistence, memory = prediction, total_variance, graph.zero, {}
    if output.correlation_time is not None:
        # The noise is Markov, so the last residual replaces an n-by-n solve.
        system.jets.declare("residual", number)
        residual = graph.input(("residual", number, ()))  # in units of its SD
        last_time, last_sd = (graph.input((name, number)) for name in ("last time", "last sd"))
        gap = (system.time - last_time) / system.exact(output.correlation_time)
        sd, first = total_variance.apply("sqrt"), last_sd.equals(0)
        rho = first.choose(0, exp(-gap))
        mean = prediction + rho * sd * residual
        variance = total_variance * first.choose(1, functions.one_minus_exp(2 * gap))
        persistence = first.choose(0, rho * sd / last_sd)
        memory = {residual: (value - prediction) / sd, last_time: system.time, last_sd: sd}

    precision, error = 1 / variance, value - mean
    if output.df is None:
        deviance = error * error * precision + log(2 * math.pi * variance)
        information = [(mean, precision), (variance, 0.5 * precision * precision)]
    else:
        df = system.exact(output.df)
        standard = error * precision.apply("sqrt")
        deviance = log(variance) - 2 * functions.student_log_density(standard, df)
        information = [
            (mean, (df + 1) / (df + 3) * precision),
            (variance, df / (df + 3) * 0.5 * precision * precision),
            # Close to the information on df itself, which only scales the optimiser's steps.
            (df, 3.5 / (df * df * (df + 1) * (df + 3))),
        ]
    if output.logarithmic:
        deviance += 2 * value  # the Jacobian
    plain = Reading(
        mean, variance, prediction, total_variance, persistence, deviance, information, memory
    )
    return _censored(system, output, plain, raw)


def _censored(system: System, output: Output, plain: Reading, raw: Node) -> Reading:
    """A value at or past a limit counts with the probability of lying beyond it."""
    if output.lower is None and output.upper is None:
        return plain
    censored, distance = system.graph.zero, system.graph.zero
    for tree, sign in ((output.lower, 1), (output.upper, -1)):
        if tree is not None:
            limit = system.exact(tree)
            past = sign * raw <= sign * limit + layout.SAME_VALUE * functions.absolute(limit)
            gap = (log(limit) if output.logarithmic else limit) - plain.mean
            censored, distance = censored.apply("or", past), past.choose(sign * gap, distance)
    w = distance / plain.variance.apply("sqrt")
    if output.df is None:
        log_cdf, log_density = functions.normal_log_cdf(w), functions.normal_log_density(w)
        score = w
    else:
        df = system.exact(output.df)
        log_cdf, log_density = (
            functions.student_log_cdf(w, df),
            functions.student_log_density(w, df),
        )
        score = w * (df + 1) / (df + w * w)
    hazard = exp(log_density - log_cdf)
    curvature = hazard * (hazard + score)  # of -log_cdf; negative far out in a heavy tail
    (mean, weight), *others = plain.information
    first = censored.choose(w, mean), censored.choose((curvature > 0).choose(curvature, 0), weight)
    return replace(
        plain,
        deviance=censored.choose(-2 * log_cdf, plain.deviance),
        information=[first, *((quantity, censored.choose(0, x)) for quantity, x in others)],
    )
