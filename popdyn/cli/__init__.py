"""The command line: arguments in, files out.

Its modules import numpy and the rest of popdyn only inside functions, so that `--help` is quick.
"""

from popdyn.cli.app import main

__all__ = ["main"]
