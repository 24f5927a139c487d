"""A model and its parts, with no numerics."""
