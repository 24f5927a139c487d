"""How a value is measured: a file for each family of noise."""
