"""The standard two-stage method: each cell is fitted alone, and the estimates are summarised."""

from popdyn.estimators.sts.estimator import STS

__all__ = ["STS"]
