"""Choosing between fits."""
