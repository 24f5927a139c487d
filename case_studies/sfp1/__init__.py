"""Sfp1 in 903 yeast cells after a drop in glucose."""
