"""Whether a model describes the data, and whether the data determine it."""
