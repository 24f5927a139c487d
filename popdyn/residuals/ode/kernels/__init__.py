"""The compiled solver."""
