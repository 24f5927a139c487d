"""The declarations that build a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy

from popdyn.data import Dataset
from popdyn.errors import ModelError, suggest
from popdyn.symbolic import parts
from popdyn.symbolic.expressions import Expr, as_expression
from popdyn.symbolic.parameters import Parameter, Prior
from popdyn.symbolic.structure import Structure
from popdyn.symbolic.validation import check_noise

# The kinds of symbol that an expression may hold, by the first letter of their generated names.
_KINDS = {
    "t": "time",
    "p": "a parameter",
    "c": "a covariate",
    "x": "a state",
    "s": "a species",
    "h": "a past value",
}
_CONSTANT, _DYNAMIC = "pc", "pctx"


class Model(Structure):
    """A model of one cell, and of how its parameters differ between cells.

    States hold their initial values until `start`. `omega` is "full", "diagonal", or a list of
    blocks of names within which parameters are correlated. `m.t` is time.
    """

    def parameter(
        self,
        name: str,
        value: float,
        spread: float | None = None,
        scale: str = "log",
        fixed: bool = False,
        prior: Any = None,
        by: str | None = None,
    ) -> Expr:
        """Declare a parameter, and return its symbol.

        Args:
            name: Any text.
            value: The population median, and where a fit starts.
            spread: The starting SD between cells on `scale`. None: all cells share the parameter.
            scale: "log", "linear" or "logit": where the random effect adds.
            fixed: Hold the median at `value`. A spread is still estimated.
            prior: A frozen scipy.stats distribution of the median, for MBI.
            by: A data column, each of whose levels gets its own median.
        """
        symbol = self._new_symbol(name)
        declared = Parameter(name, symbol, value, spread, scale, fixed, Prior.of(prior, name), by)
        self.parameters += (declared,)
        return symbol

    def constant(self, name: str, value: float) -> Expr:
        """Declare a parameter that is held at `value` until it is freed, and return its symbol.

        `with_fixed(name=None)`, a spread or a prior frees it. Its scale is "log" if its value is
        then positive, else "linear".
        """
        symbol = self._new_symbol(name)
        self.parameters += (Parameter(name, symbol, value, constant=True),)
        return symbol

    def covariate(
        self,
        column: str,
        *,
        interpolate: str = "step",
        levels: Mapping[Any, Any] | None = None,
    ) -> Expr:
        """A data column, constant in a cell or changing in time.

        Args:
            column: Its header.
            interpolate: "step" holds each value until the next row; "linear" joins the values.
            levels: For a categorical column, the number or expression that each category
                stands for, such as `{"wild type": 1, "mutant": effect}`.
        """
        _check_text(column, "A covariate's column")
        if interpolate not in ("step", "linear") or (levels and interpolate == "linear"):
            raise ModelError(
                f"Covariate {column!r} has interpolate={interpolate!r}. "
                "Give 'step', or 'linear' for a column of numbers."
            )
        if levels is not None and not isinstance(levels, Mapping):
            raise ModelError(
                f"Covariate {column!r} has levels={levels!r}. Give a dict of what each category "
                "stands for, such as {'wild type': 1, 'mutant': effect}."
            )
        meanings = [
            self._expression(meaning, f"Level {level!r} of {column!r}", _DYNAMIC)
            for level, meaning in (levels or {}).items()
        ]
        labels = tuple(_label(level) for level in levels or ())
        if len(set(labels)) < len(labels):
            raise ModelError(f"Covariate {column!r} has a level twice. Give each level once.")
        wanted = parts.Covariate(column, None, interpolate == "linear", labels)
        symbol = next(
            (c.symbol for c in self.covariates if replace(c, symbol=None) == wanted), None
        )
        if symbol is None:
            symbol = sympy.Dummy(column, real=True)
            self.covariates += (replace(wanted, symbol=symbol),)
        if not meanings:
            return symbol
        cases = [(meaning, sympy.Eq(symbol, code)) for code, meaning in enumerate(meanings[:-1])]
        return sympy.Piecewise(*cases, (meanings[-1], True))

    def state(self, name: str, initial: Any) -> Expr:
        """Declare a state with its value at `start`, and return its symbol."""
        symbol = self._new_symbol(name)
        initial = self._expression(initial, f"The initial value of {name!r}", "pct")
        self.states += (parts.State(name, symbol, initial),)
        return symbol

    def ode(self, state: Expr, rate: Any) -> None:
        """Give a state its rate of change."""
        old = self._find(self.states, state, "m.ode", "m.state")
        if old.rate is not None:
            raise ModelError(f"{old.name!r} already has an equation. Add the terms in one m.ode.")
        new = replace(old, rate=self._expression(rate, f"The rate of {old.name!r}", _DYNAMIC))
        self.states = tuple(new if each is old else each for each in self.states)

    def start_at_steady_state(self) -> None:
        """Start each cell where its equations come to rest under the inputs just before `start`.

        The declared initial values are where the search begins, and set any conserved totals.
        """
        self.steady = True

    def dose(
        self, state: Expr, column: str, duration: Any = 0, lag: Any = 0, fraction: Any = 1
    ) -> None:
        """Add `fraction` of the column's amount to a state, `lag` after the row's time.

        The amount arrives at once, or evenly over `duration`. Covariates in these three take the
        values of the dose's row.
        """
        name = self._find(self.states, state, "m.dose", "m.state").name
        _check_text(column, "A dose's column")
        terms = {
            key: self._expression(value, f"The {key} of the dose into {name!r}", _CONSTANT)
            for key, value in {"duration": duration, "lag": lag, "fraction": fraction}.items()
        }
        for key in ("duration", "lag"):
            if terms[key].is_negative:
                raise ModelError(
                    f"The {key} of the dose into {name!r} is negative. Give zero or more."
                )
        self.doses += (parts.Dose(state, column, **terms),)

    def event(
        self, time: Any, assignments: Mapping[Expr, Any], *, after_samples: bool = False
    ) -> None:
        """At `time`, which may be estimated, set states to new values, as in a wash-out.

        A sample at that very time sees the new values, or with `after_samples` the old ones.
        """
        if not isinstance(assignments, Mapping) or not assignments:
            raise ModelError(
                f"m.event was given {assignments!r}. Give a dict of new values, such as {{x: 0}}."
            )
        names = [self._find(self.states, x, "m.event", "m.state").name for x in assignments]
        values = tuple(
            self._expression(value, f"The value that an event gives {name!r}", _DYNAMIC)
            for name, value in zip(names, assignments.values(), strict=True)
        )
        when = self._expression(time, "The time of an event", _CONSTANT)
        self.events += (parts.Event(when, tuple(assignments), values, bool(after_samples)),)

    def species(self, name: str) -> Expr:
        """Declare a molecule that is born and dies at random, absent until `start`."""
        symbol = self._new_symbol(name)
        self.molecules += (parts.Species(name, symbol),)
        return symbol

    def birth(
        self, species: Expr, rate: Any, delay: parts.Gamma | parts.Delay | None = None
    ) -> None:
        """Births begin at `rate` and end after `delay`. A rate with `m.past` in it is feedback."""
        old = self._find(self.molecules, species, "m.birth", "m.species")
        if old.birth is not None:
            raise ModelError(f"{old.name!r} already has a birth. Add the rates in one m.birth.")
        place = f"The delay of {old.name!r}"
        if isinstance(delay, parts.Gamma):
            delay = parts.Gamma(
                *(self._expression(x, place, _CONSTANT) for x in vars(delay).values())
            )
        elif isinstance(delay, parts.Delay):
            delay = self._own_delay(delay, place)
        elif delay is not None:
            raise ModelError(
                f"{place} is {delay!r}. Give popdyn.Gamma(n, t_r) or "
                "popdyn.Delay(density, variable)."
            )
        rate = self._expression(rate, f"The birth rate of {old.name!r}", "pch")
        new = replace(old, birth=rate, delay=delay)
        self.molecules = tuple(new if each is old else each for each in self.molecules)

    def death(self, species: Expr, rate: Any) -> None:
        """Each molecule dies, or is diluted, at `rate`."""
        old = self._find(self.molecules, species, "m.death", "m.species")
        if old.death is not None:
            raise ModelError(f"{old.name!r} already has a death. Add the rates in one m.death.")
        place = f"The death rate of {old.name!r}, which is per molecule,"
        new = replace(old, death=self._expression(rate, place, _CONSTANT))
        self.molecules = tuple(new if each is old else each for each in self.molecules)

    def past(self, species: Expr, lag: Any) -> Expr:
        """The species as it was `lag` earlier, for a birth rate with feedback."""
        name = self._find(self.molecules, species, "m.past", "m.species").name
        lag = self._expression(lag, f"The lag of the feedback from {name!r}", _CONSTANT)
        for earlier in self.pasts:
            if (earlier.species, earlier.lag) == (species, lag):
                return earlier.symbol
        self.pasts += (parts.Past(sympy.Dummy(f"{name}_past", real=True), species, lag),)
        return self.pasts[-1].symbol

    def observe(
        self,
        column: str,
        expr: Any,
        sd: Any = None,
        scale: str = "linear",
        *,
        correlation_time: Any = None,
        lower: Any = None,
        upper: Any = None,
        df: Any = None,
        per_molecule: Any = None,
        counts: bool = False,
    ) -> None:
        """Say what a data column measures, and with what noise.

        Args:
            column: Its header.
            expr: What it would hold without noise.
            sd: The SD of the noise; any expression.
            scale: "log" makes the noise additive on logarithms.
            correlation_time: Noise at two times has the correlation exp(-gap / this).
            lower: A value at or below this limit is censored.
            upper: A value at or above this limit is censored.
            df: Student-t noise with these degrees of freedom; `sd` is then its scale.
            per_molecule: For a species, the signal of one molecule.
            counts: For a species, the column holds exact numbers of molecules.
        """
        _check_text(column, "An observed column")
        if any(column.strip().casefold() == o.column.strip().casefold() for o in self.observations):
            raise ModelError(f"Column {column!r} is already observed. Observe each column once.")
        if scale not in ("linear", "log"):
            raise ModelError(
                f"Column {column!r} has scale={scale!r}. {suggest(scale, ['linear', 'log'])}"
            )
        given = {
            "sd": (sd, "pctxs"),
            "correlation_time": (correlation_time, _CONSTANT),
            "lower": (lower, "c"),
            "upper": (upper, "c"),
            "df": (df, _CONSTANT),
            "per_molecule": (per_molecule, _CONSTANT),
        }
        noise = {
            key: self._expression(value, f"{key}= of column {column!r}", allowed)
            for key, (value, allowed) in given.items()
            if value is not None
        }
        expr = self._expression(expr, f"The expression for column {column!r}", "pctxs")
        observation = parts.Observation(column, expr, scale=scale, counts=bool(counts), **noise)
        check_noise(observation)
        self.observations += (observation,)

    def define(self, name: str, expr: Any) -> Expr:
        """Name an expression, so that `m[name]` returns it, and return it."""
        self._new_symbol(name)
        expr = self._expression(expr, f"The definition of {name!r}", "pctxs")
        self.definitions += (parts.Definition(name, expr),)
        return expr

    def derived(self, name: str, expr: Any) -> Expr:
        """Report a function of parameters, with an interval and for each cell. Returns it."""
        self._new_symbol(name)
        expr = self._expression(expr, f"The derived quantity {name!r}", "p")
        self.derived_quantities += (parts.Derived(name, expr),)
        return expr

    def rivals(self) -> list["Model"]:
        """Copies whose values give much the same curves, for FOCE to try after its optimum.

        A ready model that is known to have a mirror image overrides this.
        """
        return []

    def start_for(self, data: Dataset) -> "Model":
        """Where a fit to these data begins. A ready model overrides this."""
        return self

    def _new_symbol(self, name: str) -> Expr:
        _check_text(name, "A name")
        if name in self:
            raise ModelError(f"Model {self.name!r} already has a {name!r}. Choose another name.")
        return sympy.Dummy(name, real=True)

    def _expression(self, value: Any, place: str, allowed: str) -> Expr:
        names = self.symbol_names()
        expr = as_expression(value, names, place)
        for symbol in sorted(expr.free_symbols, key=names.__getitem__):
            if (kind := names[symbol][0]) not in allowed:
                raise ModelError(
                    f"{place} uses {symbol.name!r}, which is {_KINDS[kind]}. It can depend only "
                    f"on {' or '.join(_KINDS[letter] for letter in allowed)}."
                )
        return expr

    def _own_delay(self, delay: parts.Delay, place: str) -> parts.Delay:
        """The delay with the model's time as its variable, so that no foreign symbol is left."""
        variable = delay.variable
        if not isinstance(variable, sympy.Symbol) or self.symbol_names().get(variable, "t") != "t":
            raise ModelError(
                f"{place} has the variable {variable!r}. Make one with sympy.Symbol('s'), and "
                "write the density in it."
            )
        density = delay.density
        if isinstance(density, sympy.Expr):
            density = density.xreplace({variable: self.t})
        return parts.Delay(self._expression(density, place, "pct"), self.t)

    def _find(self, group: Sequence[Any], symbol: Any, caller: str, maker: str) -> Any:
        for part in group:
            if part.symbol == symbol:
                return part
        raise ModelError(
            f"{caller} was given {getattr(symbol, 'name', symbol)!r}, which is not a symbol that "
            f"{maker} returned for model {self.name!r}. Pass that symbol, not a name or a symbol "
            "from another model."
        )

    def __repr__(self) -> str:
        from popdyn.symbolic.printing import as_text

        return as_text(self)

    def _repr_latex_(self) -> str:
        from popdyn.symbolic.printing import as_latex

        return as_latex(self)


def _check_text(name: object, place: str) -> None:
    if not isinstance(name, str) or not name.strip():
        raise ModelError(f"{place} must be text that is not empty, not {name!r}.")


def _label(level: object) -> str:
    """A category as a Dataset spells it, where 1 and 1.0 are one label."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
