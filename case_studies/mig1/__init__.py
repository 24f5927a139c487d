"""Mig1 after a drop in glucose, simulated from the estimates of Almquist et al. 2015."""
