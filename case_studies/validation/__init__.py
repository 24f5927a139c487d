"""popdyn beside NONMEM, nlmixr2 and lme4."""
