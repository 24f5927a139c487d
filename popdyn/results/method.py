"""An estimator's name and settings, as a fit holds them. `estimators.protocol` has the rest."""

from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, Self


@dataclass(frozen=True, kw_only=True)
class Method:
    """Its fields are its settings, which are plain data and are checked on construction."""

    name: ClassVar[str]
    meaning: ClassVar[str]  # in a few words, for a reader who does not know the name
    # The fields of the State that it fills, in the order in which they are saved.
    state_fields: ClassVar[tuple[str, ...]] = ("phi", "theta", "root", "flat")
    # Whether each cell has its own estimate of every parameter, which owes nothing to the others.
    fits_cells_alone: ClassVar[bool] = False
    slow: ClassVar[bool] = False  # it takes minutes where others take seconds

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """Settings that a later release has added are passed over."""
        return cls(**{x.name: settings[x.name] for x in fields(cls) if x.name in settings})

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def label(self) -> str:
        """What heads its column beside other fits."""
        return self.name

    @property
    def likelihood_name(self) -> str:
        """Which of a model's likelihoods it uses, as `compile_residuals` takes it."""
        return "default"
