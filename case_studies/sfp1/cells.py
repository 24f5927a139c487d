"""The measurements of Granados et al. 2018, downloaded and put in a long table."""

import json

import numpy as np
import pandas as pd

import popdyn
from case_studies.downloads import fetch

FRAMES = slice(40, 80)  # from 20 minutes before the shift to 78 after


def read_cells() -> popdyn.Dataset:
    replicates = json.loads(fetch("fig1_sfp1_replicates.json").read_text(encoding="utf-8"))
    tables = []
    for number in range(1, 7):
        each = replicates[f"rep{number}"]
        values = np.array(each["GFP"]["nucLoc"], dtype=float)[:, FRAMES]
        times = np.array(each["general"]["times"], dtype=float)[:, FRAMES]
        ids = np.repeat([f"r{number}_{k + 1}" for k in range(len(values))], values.shape[1])
        columns = {"time (min)": times.ravel().round(2), "value": values.ravel()}
        tables.append(pd.DataFrame({"id": ids, **columns, "replicate": number}).dropna())
    return popdyn.read_data(pd.concat(tables))
