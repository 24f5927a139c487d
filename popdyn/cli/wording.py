"""Remedies that the library words for Python, as options of the command line."""

import re
import shlex
from dataclasses import fields

from popdyn.cli.data_options import DataOptions

_FLAGS = "|".join(
    [*(each.name for each in fields(DataOptions)), "outlier_fold", "likelihood", "population"]
)
_VALUE = r"'[^']*'|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
# A quote or a path just before a word shows that it is the user's text, not an argument.
_START = r"(?<![\w'\"/=.-])"


def _shell(value: str | None) -> str:
    return shlex.quote(value.strip("'")) if value else ""


def _flag(match: re.Match[str]) -> str:
    return f"--{match[1].replace('_', '-')} {_shell(match[2])}".rstrip()


_REWRITES: list[tuple[str, object]] = [
    (r" \(--value on the command line\)", ""),
    (rf"(?:popdyn\.)?(?:FOCE|STS|MBI)\((\w+)=({_VALUE})?\)", _flag),
    (rf"{_START}({_FLAGS}|omega|cells|samples|bursts|division)=({_VALUE})?(?![\w\[]|\.\w)", _flag),
    (rf"{_START}(background|prebleach|correlated|counts|offset)=True", r"--option \1"),
    (rf"{_START}noise='(\w+)'", r"--option noise=\1"),
    (rf"{_START}death_column=(?!\S\w)", "--option death_column=COLUMN"),
    (rf"{_START}varying=\(\)", "--option varying="),
    (
        r"correlation_time=m\.parameter\([^)]*\) to m\.observe",
        r"--option correlated (or, in a model file, \g<0>)",
    ),
    (r"with_spread\((\w+)=None\)", r"--shared \1"),
    (r"with_fixed\((\w+)=\.\.\.\)", r"--fix \1=VALUE"),
    (r"covariates=\{'(\w+)': \.\.\.[^}]*\}", r"--covariate \1=VALUE"),
    (r"times=range\(0, 600, 60\)", "--times 0:600:60"),
    (r"read_data\(\{'control': path, 'treated': other_path\}\)", "control=a.csv treated=b.csv"),
]


def in_options(text: str) -> str:
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return text
