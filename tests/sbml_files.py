"""Small SBML files, written with libsbml from a few keywords."""

import libsbml


def math(element, formula):
    tree = libsbml.parseL3Formula(formula)
    assert tree is not None, libsbml.getLastParseL3Error()
    element.setMath(tree)
    return element


def write_sbml(
    path,
    *,
    level=(3, 2),
    compartments=None,
    species=None,
    parameters=None,
    reactions=None,
    functions=None,
    assign=None,
    rates=None,
    initial=None,
    events=(),
    edit=None,
):
    """A species is a concentration, or a dict of libsbml's attributes.

    A reaction is (reactants, products, rate, local parameters), the first two as {species: count},
    where a count that is text is the id of the reference. An event is (trigger, assignments).
    """
    document = libsbml.SBMLDocument(*level)
    model = document.createModel()
    model.setId("toy")
    assign, rates, compartments = assign or {}, rates or {}, compartments or {"cell": 2.0}
    changing = {*assign, *rates, *(name for _, values in events for name in values)}

    def add(element, **attributes):
        for key, value in attributes.items():
            if value is not None:
                getattr(element, f"set{key}")(value)
        return element

    for name, formula in (functions or {}).items():
        math(add(model.createFunctionDefinition(), Id=name), formula)
    for name, size in compartments.items():
        constant = name not in changing
        add(model.createCompartment(), Id=name, Size=size, SpatialDimensions=3, Constant=constant)
    for name, given in (species or {}).items():
        usual = dict.fromkeys(["HasOnlySubstanceUnits", "BoundaryCondition", "Constant"], False)
        usual["Compartment"] = next(iter(compartments))
        given = given if isinstance(given, dict) else {"InitialConcentration": given}
        add(model.createSpecies(), Id=name, **usual | given)
    for name, value in (parameters or {}).items():
        add(model.createParameter(), Id=name, Value=value, Constant=name not in changing)
    for name, (reactants, products, rate, *local) in (reactions or {}).items():
        reaction = add(model.createReaction(), Id=name, Reversible=False, Fast=False)
        for create, side in [
            (reaction.createReactant, reactants),
            (reaction.createProduct, products),
        ]:
            for each, count in side.items():
                given = {"Id" if isinstance(count, str) else "Stoichiometry": count}
                add(create(), Species=each, Constant=count not in changing, **given)
        for each in {*(species or {})} - {*reactants, *products}:
            add(reaction.createModifier(), Species=each)
        law = math(reaction.createKineticLaw(), rate)
        for key, value in dict(*local).items():
            create = law.createLocalParameter if level[0] > 2 else law.createParameter
            add(create(), Id=key, Value=value)
    for create, rules in [(model.createAssignmentRule, assign), (model.createRateRule, rates)]:
        for name, formula in rules.items():
            math(add(create(), Variable=name), formula)
    for name, formula in (initial or {}).items():
        math(add(model.createInitialAssignment(), Symbol=name), formula)
    for number, (trigger, values) in enumerate(events):
        event = add(model.createEvent(), Id=f"e{number}", UseValuesFromTriggerTime=True)
        math(add(event.createTrigger(), InitialValue=True, Persistent=True), trigger)
        for name, formula in values.items():
            math(add(event.createEventAssignment(), Variable=name), formula)
    if edit:
        edit(model)
    assert libsbml.writeSBMLToFile(document, str(path))
    return path
