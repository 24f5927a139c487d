"""Readers of the seam: each turns Residuals into a Fit."""
