"""The seam, filled by a model that has ODE states or is in closed form."""
