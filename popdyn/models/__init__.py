"""Ready models, written with the public interface only."""

from popdyn.models.adaptation import mig1

__all__ = ["mig1"]
