"""Noise that adds to the logarithm of a value."""

import numpy as np

from popdyn.arrays import Floats, Mask
from popdyn.codegen.functions import log
from popdyn.codegen.graph import Node


def jacobian_term(value: Node) -> Node:
    """What turns the deviance of a logarithm into that of the value, so that scales compare."""
    return 2 * log(value)


def perturbed(mean: Floats, error: Floats) -> Floats:
    return mean * np.exp(error)


def to_logs(values: Floats, where: Mask) -> Floats:
    if not where.any():
        return values
    return np.where(where, np.log(np.maximum(values, np.finfo(float).tiny)), values)


def from_logs(values: Floats, where: Mask) -> Floats:
    with np.errstate(over="ignore"):
        return np.where(where, np.exp(values), values)
