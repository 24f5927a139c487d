"""Tables of observations: reading them as labs save them, and holding them for a fit."""

from popdyn.data.dataset import Dataset
from popdyn.data.io.writing import write_csv
from popdyn.data.reading import read_data

__all__ = ["Dataset", "read_data", "write_csv"]
