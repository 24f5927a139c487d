"""How a label's levels lie within each id: as one cell's history, or as several cells.

The functions take a frame with the columns `cell`, `time`, `level` and `value`, sorted by cell and
time. `cell` is the id as the file gives it, and `record` the row's place in the file.
"""

import numpy as np
import pandas as pd


def side_by_side(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that show levels being sampled in turn, each as regularly as a cell; or none.

    An input also leaves a level and comes back, but only after a pause in that level's rows.
    The rows gain `same_frame`: whether the row before, of another level, is all but simultaneous.
    """
    keys = ["cell", "time", "level"]
    rows = rows.assign(copies=rows.groupby(keys)["value"].transform("size"))
    rows = rows.drop_duplicates(keys).reset_index(drop=True)
    gap = rows.groupby("cell")["time"].diff()
    rows = rows.assign(row=rows.index, frame=(gap != 0).cumsum())
    steps = rows.groupby(["cell", "level"])[["row", "frame", "time", "copies"]].diff()
    interrupted = steps["row"] > 1
    if not interrupted.any():
        return rows[interrupted].assign(same_frame=False)
    in_turn = (steps["row"] == steps["row"].shift())[interrupted & steps["row"].shift().notna()]
    regular = (steps["frame"] == 1) | ((steps["time"] / steps["time"].median() - 1).abs() < 0.25)
    found = in_turn.mean() > 0.5 or regular[interrupted].mean() > 0.6
    # A count that is measured on replicates falls on more or fewer of them at each time.
    found &= (steps["copies"].dropna() == 0).mean() > 0.4
    shortest = np.fmin(gap, gap.shift(fill_value=np.inf))
    rows["same_frame"] = shortest < 0.5 * steps["time"] / steps["row"]
    return rows[interrupted & found]


def zigzags(rows: pd.DataFrame, factor: float = 1.25) -> bool:
    """Whether the values are smoother within each level than in the order of time."""

    def roughness(keys: list[str]) -> pd.DataFrame:
        series = [rows[key] for key in keys]
        slope = rows["value"].groupby(series).diff()
        return pd.DataFrame({"slope": slope, "bend": slope.groupby(series).diff()}).abs()

    together, apart = roughness(["cell"]).mean(), roughness(["cell", "level"]).mean()
    # A cell that follows a cycle of many levels is also alike at each, but it is smooth in time.
    cyclic = rows["level"].nunique() > 4 and together["bend"] < 1.5 * together["slope"]
    return bool((together > factor * apart).any() and not cyclic)


def likeness(rows: pd.DataFrame) -> float:
    """The correlation, over ids, of the mean values under the two commonest levels; or NaN."""
    commonest = rows[rows["level"].isin(rows["level"].value_counts().index[:2])]
    means = commonest.groupby(["cell", "level"])["value"].mean().unstack()
    return float(means.corr(min_periods=5).iloc[0, -1])


def wander_apart(rows: pd.DataFrame) -> bool:
    """Whether levels that are sampled on no common schedule follow unrelated courses."""
    gaps = rows.groupby("cell")["time"].diff()
    irregular = (np.log(gaps[gaps > 0]).diff().abs() > 0.3).mean() > 0.5
    return bool(irregular and likeness(rows) < 0.6 and zigzags(rows, factor=2))


def scatter_like_replicates(rows: pd.DataFrame) -> bool:
    """Whether values at one time differ by passing noise, and less than the ids do."""
    at_one_time = rows.groupby(["cell", "time"])["value"]
    deviation = (rows["value"] - at_one_time.transform("mean"))[at_one_time.transform("size") > 1]
    noise = (deviation**2).mean()
    lasting = (deviation * deviation.groupby([rows["cell"], rows["level"]]).shift()).mean()
    means = at_one_time.mean()
    centred = means - means.groupby(means.groupby("cell").cumcount()).transform("mean")
    return bool(lasting <= 0.5 * noise and noise < centred.groupby("cell").mean().var())


def never_returns(rows: pd.DataFrame) -> bool:
    """Whether each level is one stretch of time in each id."""
    keys = rows[["cell", "level"]]
    return not keys[(keys != keys.shift()).any(axis="columns")].duplicated().any()


def pasted_together(rows: pd.DataFrame) -> bool:
    """Whether the file has a table for each level, which goes through the ids one by one.

    One recording comes in the order of its cells or of its times instead.
    """
    filed = rows.sort_values("record")
    level, cell = (filed[key] != filed[key].shift() for key in ("level", "cell"))
    series = len(filed[["cell", "level"]].drop_duplicates())
    in_blocks = level.sum() == filed["level"].nunique() and (level | cell).sum() == series
    timed = filed["time"].is_monotonic_increasing or filed["time"].is_monotonic_decreasing
    return bool(in_blocks and not timed and filed["cell"].nunique() > 1)


def loses_identity(rows: pd.DataFrame, may_be_input: bool, pasted: bool) -> bool:
    """Whether the values after a change of level are unrelated to those before, as other cells'."""
    by_cell = rows.groupby("cell")
    around = pd.DataFrame({lag: by_cell["value"].shift(-lag) for lag in (-2, -1, 0, 1)})
    around["first"] = by_cell["value"].transform("first")
    level = by_cell["level"]
    changes = level.shift(1).ne(rows["level"]) & level.shift(2).eq(level.shift(1))
    around = around[changes & level.shift(-1).eq(rows["level"])].dropna()
    centred = around - around.groupby(rows["level"]).transform("mean")
    free = len(around) - rows["level"][around.index].nunique() - 2
    correlation = centred.corr().clip(-0.999, 0.999)
    across = correlation.loc[-1, 0]
    if free < 3:
        # Too few cells for a correlation, so the break itself has to show.
        gaps = by_cell["time"].diff()
        paused = bool(gaps[around.index].median() > 3 * gaps.drop(around.index).max())
        steps = around[[-2, -1, 0, 1]].diff(axis="columns").abs().mean()
        leaps = bool(steps[0] > (1 if pasted else 1.5) * (steps[-1] + steps[1]))
        return (leaps or paused) if pasted else leaps and (paused or not may_be_input)
    if across >= (0.8 if pasted else 0.5):
        return False
    if pasted or _leaps_back(around.groupby(rows["cell"]).first()):
        return True
    # A fast response scrambles the ranks too, and it spreads the cells out or draws them together.
    if may_be_input and not 0.5 < centred[0].std() / centred["first"].std() < 2:
        return False
    within = min(correlation.loc[-2, -1], correlation.loc[0, 1])
    fall = np.arctanh(within) - np.arctanh(across)  # Fisher's z, of variance 2 / free
    return bool(within > 0.8 and fall > 2.5 * np.sqrt(2 / free))


def _leaps_back(around: pd.DataFrame) -> bool:
    """Whether the cells return in one frame to where their time courses began."""
    leap, mean = around[0] - around[-1], around.mean()
    size = abs(leap.mean())
    sudden = size > 4 * max(leap.sem(), abs(mean[-1] - mean[-2]))
    return bool(sudden and abs(mean[0] - mean["first"]) < 0.25 * size)
