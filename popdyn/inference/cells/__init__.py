"""Searches in which each cell has its own parameters: for its modes, or for its own best fit."""
