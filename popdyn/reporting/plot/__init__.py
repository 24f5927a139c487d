"""Figures of data and fits."""

from popdyn.reporting.plot.observations import traces

__all__ = ["traces"]
