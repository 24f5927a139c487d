"""The seam between models and estimators."""
