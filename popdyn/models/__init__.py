"""Ready models, written with the public interface only."""

from popdyn.models.adaptation import mig1
from popdyn.models.birth_death import delayed_birth_death, delayed_feedback

__all__ = ["delayed_birth_death", "delayed_feedback", "mig1"]
