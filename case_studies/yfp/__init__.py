"""YFP maturation in E. coli after induction."""
