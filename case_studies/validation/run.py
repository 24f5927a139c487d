"""Fit the field's reference problems, and write the table in this folder's README.

Usage: python -m case_studies.validation.run [FOLDER OF THE FIVE CSV FILES]
"""

import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import popdyn
from case_studies.validation import models

HERE = Path(__file__).parent

# What each other tool gives. -2LL includes n log(2 pi) unless it says otherwise.
LME4 = {"-2LL": 1751.9393, "a": 251.405, "b": 10.467, "sd": 25.592}
LME4 |= {"var(a)": 565.5, "cov(a,b)": 11.06, "var(b)": 32.68}
LME4_PROFILES = {"a": (237.68, 265.13), "b": (7.359, 13.576), "var(b)": (14.45, 76.62)}
WANG = {False: -2.0588, True: 39.4576}
PHENO = {"-2LL": 871.1470, "cl": 0.00469555, "v": 0.984258, "apgr_v": 0.15892}
PHENO |= {"var(cl)": 0.0293508, "var(v)": 0.027906, "sd": math.sqrt(0.013241)}
PHENO_ERRORS = {"cl": 0.000210, "v": 0.0269, "apgr_v": 0.0838, "var(cl)": 0.0134, "var(v)": 0.00748}
THEO = {"-2LL": 359.4032, "ka": 1.5903, "cl": 2.7515, "v": 31.809, "sd": 0.6944}
THEO |= {"var(ka)": 0.40237, "var(cl)": 0.06909, "var(v)": 0.01916}
WARFARIN = {"-2LL": 884.6344, "ka": 0.566, "cl": 0.13437, "v": 7.834, "add": 0.7225, "prop": 0.117}

Line = tuple[str, str, str, float, float]  # problem, other tool, quantity, its figure, ours


def beside(problem: str, tool: str, theirs: dict[str, float], fit: popdyn.Fit) -> Iterator[Line]:
    ours = {"-2LL": -2 * fit.loglik, **fit.estimates["estimate"]}
    return ((problem, tool, name, value, ours[name]) for name, value in theirs.items())


def lines(folder: Path) -> Iterator[Line]:
    data = popdyn.read_data(folder / "sleepstudy.csv", id="Subject", time="Days")
    fit = popdyn.FOCE().fit(models.sleepstudy(), data)
    yield from beside("sleepstudy", "lme4", LME4, fit)
    intervals = popdyn.profile(fit, list(LME4_PROFILES)).intervals
    for name, ends in LME4_PROFILES.items():
        for side, end in zip(("lower", "upper"), ends, strict=True):
            yield "sleepstudy", "lme4", f"{name}, profile {side}", end, intervals[side][name]

    data = popdyn.read_data(folder / "wang2007.csv")
    for proportional, theirs in WANG.items():
        ours = -2 * popdyn.FOCE().loglik(models.wang2007(proportional), data)
        name = f"-2LL without 2π, {'proportional' if proportional else 'additive'} noise"
        yield "Wang 2007", "NONMEM", name, theirs, ours - len(data.frame) * math.log(2 * math.pi)

    data = popdyn.read_data(folder / "pheno_sd.csv")
    fit = popdyn.FOCE(errors="sandwich").fit(models.phenobarbital(), data)
    yield from beside("phenobarbital", "NONMEM", PHENO, fit)
    for name, error in PHENO_ERRORS.items():
        yield "phenobarbital", "NONMEM", f"{name}, sandwich error", error, fit.estimates["se"][name]

    data = popdyn.read_data(folder / "theo_sd.csv", drop="CMT")
    yield from beside(
        "theophylline", "nlmixr2", THEO, popdyn.FOCE().fit(models.theophylline(), data)
    )
    data = popdyn.read_data(folder / "warfarin.csv")
    yield from beside("warfarin", "nlmixr2", WARFARIN, popdyn.FOCE().fit(models.warfarin(), data))


def table(folder: Path) -> str:
    rows = ["| problem | quantity | other tool | its figure | popdyn | difference |"]
    rows.append("| --- | --- | --- | ---: | ---: | ---: |")
    for problem, tool, name, theirs, ours in lines(folder):
        if name.startswith("-2LL"):
            figures = f"{theirs:.4f} | {ours:.4f} | {ours - theirs:+z.4f}"
        else:
            figures = f"{theirs:.6g} | {ours:.6g} | {ours / theirs - 1:+z.2%}"
        rows.append(f"| {problem} | {name} | {tool} | {figures} |")
    return "\n".join(rows) + "\n"


if __name__ == "__main__":
    text = table(Path(sys.argv[1]) if sys.argv[1:] else HERE.parents[2] / "shared" / "data")
    readme = HERE / "README.md"
    readme.write_text(re.sub(r"(?m)(^\|.*\n)+", text, readme.read_text("utf-8"), count=1), "utf-8")
    print(text)
