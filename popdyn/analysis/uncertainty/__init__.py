"""Intervals beyond those in the table of estimates."""
