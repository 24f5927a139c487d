"""Worked analyses. Run one from the project's root: `python -m case_studies.mig1.run`."""
