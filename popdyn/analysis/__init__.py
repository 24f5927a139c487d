"""Functions of a Model or a Fit."""
