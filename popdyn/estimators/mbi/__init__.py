"""Moment-based Bayesian inference."""

from popdyn.estimators.mbi.estimator import MBI

__all__ = ["MBI"]
