"""How a value is measured: a file for each family of noise, and for each way to modify one.

A family that is imported here can be loaded from a saved fit.
"""

from popdyn.noise import normal, student  # noqa: F401
from popdyn.noise.family import Family, Information

__all__ = ["Family", "Information"]
