"""A column of times, however it is written, as numbers."""
