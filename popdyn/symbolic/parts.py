"""What a model's declarations leave behind, apart from its parameters."""

from dataclasses import dataclass

from popdyn.symbolic.expressions import Expr


@dataclass(frozen=True)
class Covariate:
    """A data column. With `levels` it is categorical, and the symbol is the level's position."""

    column: str
    symbol: Expr
    linear: bool = False
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class State:
    name: str
    symbol: Expr
    initial: Expr
    rate: Expr | None = None


@dataclass(frozen=True)
class Observation:
    column: str
    expr: Expr
    sd: Expr | None = None
    scale: str = "linear"
    correlation_time: Expr | None = None
    lower: Expr | None = None
    upper: Expr | None = None
    df: Expr | None = None
    per_molecule: Expr | None = None
    counts: bool = False


@dataclass(frozen=True)
class Dose:
    state: Expr
    column: str
    duration: Expr
    lag: Expr
    fraction: Expr


@dataclass(frozen=True)
class Event:
    """At one time, each of `states` takes its entry of `values`, all computed beforehand."""

    at: Expr
    states: tuple[Expr, ...]
    values: tuple[Expr, ...]
    after_samples: bool = False


@dataclass(frozen=True)
class Gamma:
    """A delay of `n` steps that each take `t_r` on average: a gamma of that shape and scale."""

    n: Expr
    t_r: Expr


@dataclass(frozen=True)
class Delay:
    """A delay with any density on the positive axis, written in a sympy symbol of your own."""

    density: Expr
    variable: Expr


@dataclass(frozen=True)
class Species:
    name: str
    symbol: Expr
    birth: Expr | None = None
    delay: Gamma | Delay | None = None
    death: Expr | None = None


@dataclass(frozen=True)
class Past:
    """`symbol` stands for the species as it was `lag` earlier."""

    symbol: Expr
    species: Expr
    lag: Expr


@dataclass(frozen=True)
class Definition:
    """A name for an expression, which the equations hold written out."""

    name: str
    expr: Expr


@dataclass(frozen=True)
class Derived:
    name: str
    expr: Expr
