"""Run `python -m case_studies.delayed_birth_death.run [PART...]`."""

import sys
from importlib import import_module

PARTS = "one_cell", "population", "feedback", "cascades"

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        import_module(f"{__package__}.{part}").main()
