"""mRNA transfection in 250 real cells: how far a fit can be trusted."""
