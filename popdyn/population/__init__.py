"""How cells differ: from the population's parameters θ to each cell's own."""

from popdyn.population.population import Population, as_start, cell_parameters, factor_of

__all__ = ["Population", "as_start", "cell_parameters", "factor_of"]
