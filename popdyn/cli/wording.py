"""Remedies that the library words for Python, as options of the command line."""

import ast
import re
import shlex
from contextlib import suppress
from dataclasses import fields

from popdyn.cli import terms
from popdyn.cli.data_options import DataOptions

_FLAGS = "|".join(
    [
        *(each.name for each in fields(DataOptions)),
        "outlier_fold",
        "likelihood",
        "population",
        "onset",
    ]
)
_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"{_TEXT}|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_CHANGES = {"fixed": "--fix NAME=VALUE", "spread": "--shared NAME", "values": "--set NAME=VALUE"}
# A quote or a path just before a word shows that it is the user's text, not an argument.
_START = r"(?<![\w'\"/=.-])"


def _text(value: str) -> str:
    if value[0] not in "'\"":
        return value
    with suppress(SyntaxError):  # a backslash in a path, say, where the text was no repr
        return ast.literal_eval(value)
    return value[1:-1]


def _shell(value: str | None) -> str:
    return shlex.quote(_text(value)) if value else ""


def _flag(match: re.Match[str]) -> str:
    return f"--{match[1].replace('_', '-')} {_shell(match[2])}".rstrip()


def _repeated_flag(match: re.Match[str]) -> str:
    flag = f"--{match[1].replace('_', '-')}"
    return " ".join(f"{flag} {_shell(value)}" for value in re.findall(_VALUE, match[2]))


def _switch(match: re.Match[str]) -> str:
    return f"--{'no-' * (match[2] == 'False')}{match[1].replace('_', '-')}"


def _for_column(match: re.Match[str]) -> str:
    return f"--{match[1]} {shlex.quote(f'{_text(match[2])}={_text(match[3])}')}"


def _switched_off(match: re.Match[str]) -> str:
    return f"{'L' if match[1] == 'Use' else 'l'}eave out --option {match[2]}"


def _by(match: re.Match[str]) -> str:
    verb, column = "Add" if match[1] == "Give" else "add", _text(match[3])
    return f"{verb} --by {shlex.quote(f'{match[2]}={column}')}"


_REWRITES: list[tuple[str, object]] = [
    (rf"{_START}(background|prebleach|correlated|counts|offset)=True", r"--option \1"),
    (rf"{_START}({_FLAGS})=\[((?:(?:{_VALUE})(?:, )?)+)\]", _repeated_flag),
    (rf"(Give|give) ((?:(?![.,] |[Gg]ive ).)+?) by=({_TEXT})", _by),
    (r"give ((?:(?![.,] |[Gg]ive ).)+?) by= that column", r"name it in --by \1=COLUMN"),
    (rf"has by=({_TEXT})", r"has a value for each level of \1"),
    (
        rf"Consider m\.covariate\(({_TEXT})\) in its equation",
        r"To allow for that, write a model file in which it depends on \1",
    ),
    (r"Model\(\.\.\., start=([^)]+)\)", r"the model the start \1"),
    (r"Model\(\.\.\., start=\)", "the model's start"),
    # Prose for what the command line has no option for.
    (r"(?:;|, and check the model with) popdyn\.identifiability(?: shows which trade off)?", ""),
    (r" popdyn\.identifiability shows which trade off\.", ""),
    (r"popdyn\.(wild_values|influence)(?:\(fit\))?", r"\1.csv"),
    (r"popdyn\.misfit(?:\(fit\))?", "the report"),
    (r"with (?:popdyn\.)?plot\.\w+", "in the report's figures"),
    (r"popdyn\.(profile|bootstrap)\b", r"`popdyn \1`"),
    (r"from it, with popdyn\.FOCE\(\)\.fit\(result\.better, fit\.data\)", "with --starts 10"),
    (r"with popdyn\.FOCE\(\)\.fit\(fit\.model, fit\.data\)", "with --method foce"),
    (r"fit\.(estimates|individuals)\b", r"\1.csv"),
    (r"by with_priors\(\w+=\.\.\.\), ", "by "),
    (r"with with_priors or with_fixed", "with --fix NAME=VALUE, or as a prior in a model file"),
    (r"with with_priors", "in a model file"),
    (r"with_blocks\('(\w+)'\)", r"--omega \1"),
    (r"(vary|a spread) with with_spread\b(?!\()", r"\1 with --vary NAME"),
    (r"(?:leave|(Use|use)) (counts|offset)=False", _switched_off),
    (rf"{_START}(comments|check_cells)=(True|False)", _switch),
    (rf"{_START}(background|reference)=\{{({_TEXT}): ({_TEXT})\}}", _for_column),
    (r" \(--value on the command line\)", ""),
    (rf"(?:popdyn\.)?(?:FOCE|STS|MBI)\((\w+)=({_VALUE})?\)", _flag),
    (rf"{_START}({_FLAGS}|omega|cells|samples|bursts|division)=({_VALUE})?(?![\w\[]|\.\w)", _flag),
    (rf"{_START}noise='(\w+)'", r"--option noise=\1"),
    (rf"{_START}death_column=(?!\S\w)", "--option death_column=COLUMN"),
    (rf"{_START}varying=\(\)", "--option varying="),
    (
        r"correlation_time=m\.parameter\([^)]*\) to m\.observe(?:, or give a ready model "
        r"--option correlated)?",
        "--option correlated (or, in a model file, give the noise a correlation time)",
    ),
    (r"with_spread\(([^()=*]+)=None\)", lambda match: f"--shared {shlex.quote(match[1])}"),
    (rf"with_spread\(\*\*\{{({_TEXT}): None\}}\)", lambda match: f"--shared {_shell(match[1])}"),
    (r"with_fixed\((\w+)=\.\.\.\)", r"--fix \1=VALUE"),
    (r"\bwith_(fixed|spread|values)\b(?!\()", lambda match: _CHANGES[match[1]]),
    (r"covariates=\{'(\w+)': \.\.\.[^}]*\}", r"--covariate \1=VALUE"),
    (r"times=range\(0, 600, 60\)", "--times 0:600:60"),
    (r"read_data\(\{'control': path, 'treated': other_path\}\)", "control=a.csv treated=b.csv"),
]


def in_options(text: str) -> str:
    text = terms.in_options(text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return text
