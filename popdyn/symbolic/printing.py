"""A model as its reader would write it: equations, then parameters."""

from collections.abc import Iterator

from popdyn.runtime.printout import one_line
from popdyn.symbolic import parts
from popdyn.symbolic.notation import PRODUCT, Latex, Notation
from popdyn.symbolic.parameters import Parameter
from popdyn.symbolic.structure import Structure

Line = tuple[str, str]  # the two sides of an equation; a remark has no left side


def equation_lines(model: Structure) -> list[str]:
    """Every declaration but the parameters, as plain text."""
    return [f"{left} = {right}" if left else right for left, right in equations(Notation(model))]


def parameter_lines(model: Structure) -> list[str]:
    """A row for each parameter, in aligned columns, then how the varying ones are correlated."""
    write = Notation(model)
    rows = [(write.names[p.name], _value(write, p), _role(p)) for p in model.parameters]
    names, values = (max((len(row[i]) for row in rows), default=0) for i in (0, 1))
    lines = [f"{name:<{names}} = {value:<{values}}  {role}" for name, value, role in rows]
    return [one_line(line) for line in (*lines, *_population(model))]


def as_text(model: Structure) -> str:
    sections = [[f"Model {one_line(model.name)}"], equation_lines(model), parameter_lines(model)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def as_latex(model: Structure) -> str:
    write = Latex(model)
    lines = [("", write.words(f"Model {model.name}")), *equations(write)]
    lines += [
        (write.names[p.name], rf"{_value(write, p)} \quad {write.words(_role(p))}")
        for p in model.parameters
    ]
    lines += [("", write.words(remark)) for remark in _population(model)]
    rows = [f"{left} &= {right}" if left else f"& {right}" for left, right in lines]
    return "$$\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}$$"


def equations(write: Notation) -> Iterator[Line]:
    """Every declaration but the parameters, in the given notation."""
    model = write.model
    yield from _states(write)
    for dose in model.doses:
        yield "", _dose(write, dose)
    for event in model.events:
        changes = write.words(", ").join(
            write(state) + write.words(" becomes ") + write(value)
            for state, value in zip(event.states, event.values, strict=True)
        )
        when = f"{write.time} = {write(event.at)}"
        yield (
            "",
            write.words("just after " if event.after_samples else "at ")
            + when
            + write.words(", ")
            + changes,
        )
    for species in model.molecules:
        yield from _species(write, species)
    for i, definition in enumerate(model.definitions):
        yield write.names[definition.name], write.definition(i)
    for observation in model.observations:
        yield _observation(write, observation)
    for derived in model.derived_quantities:
        yield write.names[derived.name], write(derived.expr)
    for covariate in model.covariates:
        kind = "a column of categories" if covariate.levels else "a data column"
        how = ", interpolated linearly" if covariate.linear else ""
        levels = f": {', '.join(covariate.levels)}" if covariate.levels else ""
        yield "", write.names[covariate.column] + write.words(f" is {kind}{how}{levels}")


def _states(write: Notation) -> Iterator[Line]:
    model = write.model
    for state in model.states:
        rate = write.words("(no equation yet)") if state.rate is None else write(state.rate)
        yield write.forms["derivative"].format(write(state.symbol), write.time), rate
    for state in model.states:
        yield write.at(write(state.symbol), write.number(model.start)), write(state.initial)
    if model.steady:
        yield "", write.words("the states start at the steady state that these values lead to")


def _dose(write: Notation, dose: parts.Dose) -> str:
    text = write.words("doses in ") + write.names[dose.column]
    text += write.words(" enter ") + write(dose.state)
    terms = {"over": (dose.duration, 0), "after a lag of": (dose.lag, 0)}
    for words, (value, default) in (terms | {"scaled by": (dose.fraction, 1)}).items():
        if value != default:
            text += write.words(f", {words} ") + write(value)
    return text


def _species(write: Notation, species: parts.Species) -> Iterator[Line]:
    name, delay = write(species.symbol), species.delay
    yield write.at(name, write.number(write.model.start)), "0"
    if species.birth is not None:
        text = name + write.words(" is born at rate ") + write(species.birth)
        if isinstance(delay, parts.Gamma):
            text += write.words(", after a gamma delay of shape ") + write(delay.n)
            text += write.words(" and scale ") + write(delay.t_r)
        elif delay is not None:
            text += write.words(", after a delay ") + write.time
            text += write.words(" with density ") + write(delay.density)
        yield "", text
    if species.death is not None:
        rate = write(species.death)
        yield "", name + write.words(" dies at rate ") + rate + write.words(" per molecule")


def _observation(write: Notation, seen: parts.Observation) -> Line:
    left, right = write.names[seen.column], write(seen.expr)
    if seen.per_molecule is not None:
        factors = (write(factor, PRODUCT) for factor in (seen.per_molecule, seen.expr))
        right = write.forms["times"].join(factors)
    if seen.scale == "log":
        left, right = write.call("log", left), write.call("log", right)
    if seen.sd is not None:
        noise = "normal noise with SD " if seen.df is None else "Student-t noise with scale "
        right += " + " + write.words(noise) + write(seen.sd)
    if seen.counts:
        right += write.words(", counted in molecules")
    details = {
        "degrees of freedom": seen.df,
        "correlation time": seen.correlation_time,
        "censored at or below": seen.lower,
        "censored at or above": seen.upper,
    }
    for words, value in details.items():
        if value is not None:
            right += write.words(f", {words} ") + write(value)
    return left, right


def _value(write: Notation, parameter: Parameter) -> str:
    """A parameter whose levels have values of their own has no single one."""
    values = sorted({value for _, value in parameter.levels}) or [parameter.value]
    ends = dict.fromkeys(map(write.number, (values[0], values[-1])))
    return write.words(" to ").join(ends)


def _role(parameter: Parameter) -> str:
    scale = f"{parameter.scale} scale"
    if parameter.varying:
        facts = [f"varies between cells, SD {parameter.spread:.3g} on the {scale}"]
        facts += ["median fixed"] * parameter.fixed
    elif parameter.fixed:
        facts = ["constant" if parameter.constant else "fixed"]
    else:
        facts = [f"shared, {scale}"]
    if parameter.by:
        levels = ", ".join(f"{level}: {value:.6g}" for level, value in parameter.levels)
        others = f"any other: {parameter.value:.6g}"
        facts.append(f"by {parameter.by}" + (f" ({levels}, {others})" if levels else ""))
    if parameter.prior:
        facts.append(f"prior {parameter.prior}")
    return "; ".join(facts)


def _population(model: Structure) -> Iterator[str]:
    if model.population != "lognormal":
        yield f"cells follow a {model.population} distribution"
    if len(model.varying) > 1:
        if isinstance(model.blocks, str):
            how = "may all be correlated" if model.blocks == "full" else "are independent"
        else:
            blocks = ", ".join(f"({', '.join(block)})" for block in model.blocks)
            how = f"may be correlated within {blocks}"
        yield f"varying parameters {how}"
    for a, b, value in model.correlations:
        yield f"corr({a},{b}) = {value:.2f}"
