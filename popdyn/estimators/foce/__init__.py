"""Mixed effects by first-order conditional estimation."""

from popdyn.estimators.foce.estimator import FOCE

__all__ = ["FOCE"]
