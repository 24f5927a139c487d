"""The counts analysed by Cortez et al. 2022, downloaded and put in a long table."""

import pandas as pd

import popdyn
from case_studies.downloads import fetch


def read_cells(experiment: int) -> popdyn.Dataset:
    """A column a cell and a row a minute, and in a second file each cell's dilution rate."""
    counts, rates = (
        pd.read_csv(fetch(f"{name}{experiment}.csv"), skiprows=1, header=None)
        for name in ("YFP", "B")
    )
    table = counts.reset_index(names="time (min)").melt("time (min)", None, "id", "YFP molecules")
    table["dilution_rate"] = table["id"].map(rates[0])
    return popdyn.read_data(table.assign(id=table["id"] + 1), value="YFP molecules")
