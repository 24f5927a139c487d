"""The second seam: how cells differ. It owns θ, and gives each cell its parameters."""

from popdyn.population.population import Population, as_start, cell_parameters, factor_of

__all__ = ["Population", "as_start", "cell_parameters", "factor_of"]
