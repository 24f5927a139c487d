"""Likelihoods of a birth-death trace without feedback, given its mean at unit birth rate.

Over a step, X' = Binomial(X, a) + Poisson(mu' - a mu). Each function returns the deviance as a
dual and notes what it expected of each observation. Unless `conditional`, it learns nothing from
earlier observations, and so notes the moments of the process.
"""

import math
from typing import Any

from popdyn.codegen.compiling import helper, inlined
from popdyn.residuals.birth_death.kernels.duals import chain, constant, value
from popdyn.residuals.birth_death.kernels.gamma_delay import survival
from popdyn.residuals.birth_death.kernels.traces import (
    CARRIED,
    DEATH,
    DECAY,
    GAIN,
    MEAN,
    N_NOTES,
    OFFSET,
    PER_MOLECULE,
    RATE,
    SD,
    SPREAD,
    VARIANCE,
)

LOG_TWO_PI = math.log(2 * math.pi)


@inlined
def floored(variance: Any, floor: float) -> Any:
    """hypot(variance, floor^2). Without it, leading zeros make the likelihood unbounded."""
    total = math.sqrt(value(variance) * value(variance) + floor * floor * floor * floor)
    return chain(total, value(variance) / total, variance)


@inlined
def note_normal(notes: Any, mean: Any, variance: Any) -> None:
    precision = 1 / value(variance)
    notes[MEAN], notes[VARIANCE] = mean, variance
    notes[SPREAD] = chain(0.5 * precision * precision, 1.0, variance)


@helper
def kalman_deviance(
    cell: Any,
    times: Any,
    values: Any,
    mean: Any,
    floor: float,
    conditional: bool,
    noting: bool,
    notes: Any,
) -> Any:
    """The Kalman filter for signal = per_molecule X + offset + noise.

    `shift` and `known` are what earlier observations add to the process's own mean and take from
    its own variance. Both only fade between observations.
    """
    noise = cell[SD] * cell[SD]
    deviance = shift = known = a = fading = constant(0.0)
    # The logarithm is the slowest step, so variances are multiplied up and share one.
    product, unit = 1.0, 1 / (floor * floor)
    reached, span = 0.0, -1.0
    for j in range(len(times)):
        if times[j] - reached != span:
            span = times[j] - reached
            a = survival(cell[DEATH], span)
            fading = a * a
        mu, shift, known, reached = cell[RATE] * mean[j], a * shift, fading * known, times[j]
        uncertainty = cell[PER_MOLECULE] * mu - known
        expected, variance = mu + cell[OFFSET] + shift, floored(uncertainty + noise, floor)
        error, precision = values[j] - expected, 1 / value(variance)
        pull, share = value(error) * precision, value(uncertainty) * precision
        deviance = chain(deviance + value(error) * pull, 2 * pull, error)
        deviance = chain(deviance, precision - pull * pull, variance)
        product *= value(variance) * unit
        if product > 1e100:
            deviance += math.log(product)
            product = 1.0
        gain = chain(chain(share, precision, uncertainty), -share * precision, variance)
        if noting:
            row = notes + j * N_NOTES
            note_normal(row, expected, variance)
            row[GAIN], row[DECAY], row[CARRIED] = gain, a, uncertainty
        if conditional:
            shift += gain * error
            known += gain * uncertainty
    return deviance + (math.log(product) + len(times) * (LOG_TWO_PI - math.log(unit)))


@helper
def scatter_deviance(notes: Any, count: int, scatter: Any, weights: Any) -> Any:
    """What the scatter W of repeated traces about their mean adds to the filter's squared errors.

    The filter predicts a trace's deviation as a weighted sum of its earlier ones. With those
    weights g, the squared errors at time j add up to W_jj - 2 g.W_j + g'Wg.
    """
    total = square = constant(0.0)
    kept, oldest = constant(1.0), 0
    for j in range(count):
        row = notes + j * N_NOTES
        fading, cross = row[DECAY] * kept, constant(0.0)
        if j:
            weights[j - 1] = notes[(j - 1) * N_NOTES + GAIN] * row[DECAY]
            cross = weights[j - 1] * scatter[j * count + j - 1]
        for earlier in range(oldest, j - 1):
            weight = weights[earlier] * fading
            weights[earlier] = weight
            cross += weight * scatter[j * count + earlier]
        while oldest < j - 3 and abs(value(weights[oldest])) < 1e-13:
            oldest += 1
        square *= row[DECAY] * row[DECAY]
        own, gain = scatter[j * count + j], row[GAIN]
        total += (own - 2 * cross + square) / row[VARIANCE]
        kept = 1 - gain
        square = kept * (kept * square + 2 * gain * cross) + gain * gain * own
    return total


@helper
def independent_deviance(values: Any, copies: int, notes: Any) -> Any:
    """Kim, Hong and Kim's: the mean of the traces is normal, and independent between times."""
    deviance = constant(0.0)
    for j in range(len(values)):
        row = notes + j * N_NOTES
        variance, error = values[j] / copies + 0.001, values[j] - row[MEAN]
        deviance += error * error / variance + (LOG_TWO_PI + math.log(variance))
        note_normal(row, row[MEAN], constant(variance * copies))
    return deviance
