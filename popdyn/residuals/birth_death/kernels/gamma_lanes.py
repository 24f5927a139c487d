"""The series of `gamma_delay` with a cell in each lane, as accurate as a sampler needs (1e-9).

Each lane keeps to its own number of terms, so no digit of a result depends on its neighbours.
"""

import math
from typing import Any, NamedTuple

from popdyn.codegen.compiling import helper, inlined
from popdyn.codegen.lanes import LANES, call, larger, load, positive, root, smaller, store, where
from popdyn.residuals.birth_death.kernels.gamma_delay import digamma

LARGEST_SHAPE = 100.0
_MOST_TERMS = 180
_EVERY_LANE = 2**LANES - 1

# The rows of one observation that the mean reads and fills. Its user may have more after them.
TIME, MEAN, BY_SHAPE, BY_DEATH, BY_STEP, N_ROWS = range(6)

# Rows from `Functions.spare` on.
_X, _SHAPE, _LOG_GAMMA, _LOG_X, _HEIGHT, _DEATH, _SPAN, _KEPT, _BORN, _BORN_BY_DEATH = range(10)
_DIGAMMA, _SCRATCH, _COEFFICIENTS = range(10, 13)
SPARE_ROWS = _COEFFICIENTS + 4 * (_MOST_TERMS + 2)


class Functions(NamedTuple):
    """Generated functions, which have exp and log as vector instructions."""

    bell: int  # x, n, lgamma(n + 1) -> log x, p(n, x)
    fading: int  # death, span -> exp(-death span), its integral, and that one's slope by death
    spare: int


@inlined
def _largest(functions: Functions, work: Any, numbers: Any) -> float:
    """Over the lanes, and at least zero."""
    store(work, functions.spare + _SCRATCH, numbers)
    most = 0.0
    for lane in range(LANES):
        number = work[functions.spare + _SCRATCH, lane]
        most = number if number > most else most
    return most


@inlined
def logarithm(functions: Functions, work: Any, x: Any) -> Any:
    store(work, functions.spare + _X, x)
    call(work, functions.bell, functions.spare + _X, functions.spare + _LOG_X)
    return load(work, functions.spare + _LOG_X)


@inlined
def surviving(functions: Functions, work: Any, death: Any, span: Any) -> Any:
    store(work, functions.spare + _DEATH, death)
    store(work, functions.spare + _SPAN, span)
    call(work, functions.fading, functions.spare + _DEATH, functions.spare + _KEPT)
    return load(work, functions.spare + _KEPT)


@inlined
def _terms(n: Any, x: Any) -> Any:
    return smaller(larger(x - n, 0.0) + 6.0 * root(x) + 8.0, float(_MOST_TERMS))


@inlined
def _coefficients(work: Any, first: int, n: Any, c: Any, top: Any, count: int) -> None:
    """Of the powers of x / top: in the mean, and in its slopes by n, c and the time of a step."""
    weight = by_c = harmonic = where(n, 0.0, 0.0)
    term = power = weight + 1.0
    for k in range(1, count + 1):
        inverse = 1.0 / (n + float(k))
        term, harmonic = term * top * inverse, harmonic + inverse
        by_c, weight = weight + c * by_c, 1.0 + c * weight
        store(work, first + 4 * k, weight * term)
        store(work, first + 4 * k + 1, weight * term * harmonic)
        store(work, first + 4 * k + 2, by_c * term)
        store(work, first + 4 * k + 3, power * term)
        power = power * c


@helper
def gamma_means(
    functions: Functions,
    work: Any,
    n: Any,
    step: Any,
    death: Any,
    first: int,
    stride: int,
    count: int,
) -> None:
    """The mean at unit birth rate and its slopes, for `count` observations `stride` rows apart.

    It holds for 0 < n <= LARGEST_SHAPE and 0 <= death step <= 2.
    """
    spare, top, pace = functions.spare, n + 6.0 * root(n) + 16.0, 1.0 / step
    table, end, share = spare + _COEFFICIENTS, top * step, 1.0 / top
    store(work, spare + _SHAPE, n)
    for lane in range(LANES):
        shape = work[spare + _SHAPE, lane] if work[spare + _SHAPE, lane] > 0 else 0.0
        work[spare + _LOG_GAMMA, lane] = math.lgamma(shape + 1)
        work[spare + _DIGAMMA, lane] = digamma(shape + 1)
    latest = smaller(load(work, first + (count - 1) * stride + TIME) * pace, top)
    most = int(_largest(functions, work, _terms(n, latest))) + 1
    _coefficients(work, table, n, 1.0 - death * step, top, most)

    # From `end` on, every delay has had time to finish: the series stays at its value there,
    # which fades while births arrive at the full rate.
    mean = by_n = by_death = by_step = zero = where(n, 0.0, 0.0)
    summing, ended = True, False
    for row in range(first, first + count * stride, stride):
        time = load(work, row + TIME)
        over = larger(time - end, 0.0)
        if summing:
            x = where(over, top, smaller(time * pace, top))
            store(work, spare + _X, larger(x, 1e-300))
            call(work, functions.bell, spare + _X, spare + _LOG_X)
            terms, u = _terms(n, x), x * share
            a = b = c = d = zero
            for k in range(int(_largest(functions, work, terms)), 0, -1):
                own, at = where(terms - float(k + 1), u, 0.0), table + 4 * k
                a, b = a * own + load(work, at), b * own + load(work, at + 1)
                c, d = c * own + load(work, at + 2), d * own + load(work, at + 3)
            height = u * load(work, spare + _HEIGHT)
            mean, by_death = step * height * a, zero - step * step * height * c
            by_n = mean * (load(work, spare + _LOG_X) - load(work, spare + _DIGAMMA))
            by_n, by_step = by_n - step * height * b, zero - n * height * d
            ended, summing = positive(over) != 0, positive(over) != _EVERY_LANE
        kept, born, born_by_death = zero + 1.0, zero, zero
        if ended:
            kept = surviving(functions, work, death, over)
            born, born_by_death = load(work, spare + _BORN), load(work, spare + _BORN_BY_DEATH)
        store(work, row + MEAN, kept * mean + born)
        store(work, row + BY_SHAPE, kept * by_n)
        store(work, row + BY_DEATH, kept * (by_death - over * mean) + born_by_death)
        store(work, row + BY_STEP, kept * by_step)
