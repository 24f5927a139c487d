"""An SBML model's reactions and rules as differential equations."""

import math
from collections import defaultdict
from typing import Any

import sympy

from popdyn.errors import ModelError
from popdyn.models.sbml.document import unsupported
from popdyn.models.sbml.events import declare_events
from popdyn.models.sbml.quantities import Quantities, participants
from popdyn.symbolic.expressions import Expr, as_number
from popdyn.symbolic.model import Model


def translate(sbml: Any) -> Model:
    model = Model(sbml.getId() or sbml.getName() or "sbml")
    known = Quantities(sbml, model)
    for name in [*known.ids, *known.rate_rules, *sorted(known.jumping)]:
        if not known.is_unset(name):
            known.now(name)

    turnover = _turnover(known)
    for name, state in known.states.items():
        compartment = known.compartment_of(name)
        if name in known.rate_rules:
            _refuse_jumping_size(known, name)
            place = f"the rate rule for {name!r}"
            rate = known.formulas.number(known.rate_rules[name], known.now, place)
        else:
            rate = sympy.Add(*turnover[name])
            if turnover[name]:
                rate *= _conversion_factor(sbml, known, name)
            if compartment is not None and not known.is_diluted(name):
                rate /= known.now(compartment)
        model.ode(state, rate)
    declare_events(sbml, known)
    return model


def _turnover(known: Quantities) -> dict[str, list[Expr]]:
    """For each species, the amount that each reaction makes in unit time."""
    terms = defaultdict(list)
    for name, reaction in known.reactions.items():
        for sign, each in participants(reaction):
            if each.getSpecies() in known.reacting:
                count = _stoichiometry(known, each, name)
                terms[each.getSpecies()].append(sign * count * known.now(name))
    return terms


def _stoichiometry(known: Quantities, reference: Any, reaction: str) -> Expr:
    place = f"the stoichiometry of {reference.getSpecies()!r} in reaction {reaction!r}"
    if reference.isSetStoichiometryMath():
        return known.formulas.number(reference.getStoichiometryMath(), known.now, place)
    if reference.getId() in known.references:
        return known.now(reference.getId())
    if not math.isfinite(reference.getStoichiometry()):
        raise ModelError(f"{place} has no value. Give it one.")
    return as_number(reference.getStoichiometry()) / reference.getDenominator()


def _conversion_factor(sbml: Any, known: Quantities, name: str) -> Expr:
    factor = known.species[name].getConversionFactor() or sbml.getConversionFactor()
    return known.now(factor) if factor else 1


def _refuse_jumping_size(known: Quantities, name: str) -> None:
    """The concentration would have to jump too, to keep the amount, and its rule has no jump."""
    if (compartment := known.compartment_of(name)) is None:
        return
    size = known.now(compartment)
    jumping = [known.states[each] for each in known.jumping]
    steps = size.atoms(sympy.Piecewise, sympy.floor, sympy.ceiling)
    if size.has(*jumping) or any(step.has(known.model.t, *known.states.values()) for step in steps):
        raise unsupported(
            f"species {name!r} has a rate rule for its concentration in compartment "
            f"{compartment!r}, whose size jumps",
            "Write the rule for its amount, with hasOnlySubstanceUnits.",
        )
