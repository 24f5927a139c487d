"""Compiled moments, likelihoods and exact simulation of birth and death."""
