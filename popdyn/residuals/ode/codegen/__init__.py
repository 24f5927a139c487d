"""The generated functions of a model that has ODE states or is in closed form."""
