"""A valid SBML document that uses only the parts of the standard that popdyn covers."""

import os
from pathlib import Path
from typing import Any
from xml.parsers import expat

import libsbml

from popdyn.errors import ModelError

MAX_BYTES = 20 << 20
MAX_DEPTH = 200
MAX_ELEMENTS = 200_000
MAX_QUANTITIES = 1_000
_OF_FUNCTIONS = ("distrib", "l3v2extendedmath")


def unsupported(what: str, remedy: str) -> ModelError:
    return ModelError(f"{what}, which popdyn does not support. {remedy}")


def read_document(path: str | os.PathLike[str]) -> Any:
    # libsbml's own opening of a file fails on Windows where the path is not ASCII.
    content = _read(Path(path))
    _check_limits(content)
    try:
        document = libsbml.readSBMLFromString(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ModelError("the file is not in UTF-8, as SBML must be. Save it as UTF-8.") from None
    _refuse_packages(document)
    _refuse_invalid(document)
    if (model := document.getModel()) is None:
        raise ModelError("the file holds no model. Export the model as SBML again.")
    _refuse_features(model)
    # Units are never converted, so a mismatch in them changes no number.
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_UNITS_CONSISTENCY, False)
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_MODELING_PRACTICE, False)
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_SBO_CONSISTENCY, False)
    document.checkConsistency()
    _refuse_invalid(document)
    return document


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelError(f"the file cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > MAX_BYTES:
        raise ModelError(
            f"the file is past the limit of {MAX_BYTES >> 20} MB. Export a smaller model."
        )
    return content


def _check_limits(content: bytes) -> None:
    """libsbml recurses in C++, where nesting without end would crash Python itself."""
    depth = elements = 0

    def enter(tag: str, _: Any) -> None:
        nonlocal depth, elements
        # libsbml drops this early form of the distrib package, and keeps the function's mean.
        if tag.endswith("drawFromDistribution"):
            raise unsupported("a function draws a random number", "Use a parameter with a spread.")
        depth, elements = depth + 1, elements + 1
        if depth > MAX_DEPTH or elements > MAX_ELEMENTS:
            raise ModelError(
                f"the file is past the limit of {MAX_ELEMENTS:,} XML elements nested {MAX_DEPTH} "
                "deep. Export a smaller model, or leave out its layout and annotations."
            )

    def leave(*_: Any) -> None:
        nonlocal depth
        depth -= 1

    def entity(*_: Any) -> None:
        raise unsupported("the file declares an XML entity", "Export the model as SBML again.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = enter, leave
    parser.EntityDeclHandler = entity
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError) as error:
        raise ModelError(
            f"the file is not XML ({error}). Give the SBML file itself, unpacked from any archive."
        ) from None


def _refuse_invalid(document: Any) -> None:
    for error in map(document.getError, range(document.getNumErrors())):
        if error.getSeverity() >= libsbml.LIBSBML_SEV_ERROR:
            # The last line is about this file; those before it quote the standard.
            detail = error.getMessage().strip().splitlines()[-1].strip().rstrip(".")
            raise ModelError(
                f"line {error.getLine()} is not valid SBML: {error.getShortMessage()}. {detail}. "
                "Mend it in the program that wrote the file."
            )


def _refuse_packages(document: Any) -> None:
    if (model := document.getModel()) is None or document.getLevel() < 3:
        return
    for plugin in map(document.getPlugin, range(document.getNumPlugins())):
        name = plugin.getPackageName()
        # Some programs declare these in every file, so what counts is whether they are used.
        if name == "comp":
            needed = model.getPlugin(name).getNumSubmodels() > 0
        elif name == "fbc":
            needed = not all(each.isSetKineticLaw() for each in model.getListOfReactions())
        else:  # the functions that these two add are met in the formulas
            needed = document.getPackageRequired(name) and name not in _OF_FUNCTIONS
        if needed:
            raise unsupported(
                f"the model needs the SBML package {name!r}",
                "Export it as a flat kinetic model in core SBML.",
            )


def _refuse_features(model: Any) -> None:
    size = model.getNumSpecies() + model.getNumParameters() + model.getNumCompartments()
    if size + model.getNumReactions() > MAX_QUANTITIES:
        raise ModelError(
            f"the model is past the limit of {MAX_QUANTITIES:,} species, parameters, compartments "
            "and reactions. Export the part that your data bear on."
        )
    for rule in model.getListOfRules():
        if rule.isAlgebraic():
            raise unsupported(
                f"line {rule.getLine()} has an algebraic rule",
                "Solve it for one variable, and make that an assignment rule.",
            )
    for constraint in model.getListOfConstraints():
        raise unsupported(
            f"line {constraint.getLine()} has a constraint",
            "Remove it: a constraint changes no trajectory.",
        )
    for reaction in model.getListOfReactions():
        if reaction.isSetFast() and reaction.getFast():
            raise unsupported(
                f"reaction {reaction.getId()!r} is marked fast",
                "Give it large rate constants instead.",
            )
        if not (reaction.isSetKineticLaw() and reaction.getKineticLaw().isSetMath()):
            raise ModelError(f"reaction {reaction.getId()!r} has no kinetic law. Give it a rate.")
