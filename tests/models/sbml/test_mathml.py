import pytest

import popdyn
from popdyn.codegen.interpreter import evaluate

roadrunner = pytest.importorskip("roadrunner")
from sbml_files import write_sbml  # noqa: E402

OF_SMALL = "sin cos tan sec csc cot sinh cosh tanh sech csch coth asin acos atan arcsinh arctanh"
FORMULAS = [
    *(f"{name}(a)" for name in [*OF_SMALL.split(), "arccot", "arcsech", "arccsch", "exp", "ln"]),
    *(f"{name}(b)" for name in ["arcsec", "arccsc", "arccosh", "arccoth", "log10", "sqrt"]),
    *(f"{name}(-b)" for name in ["abs", "floor", "ceil"]),
    *("log(3, b)", "root(3, b)", "a^b", "a - b - 1", "-a / b", "factorial(4 * b - 7)"),
    *("max(a, b, 1)", "min(a, b)", "rem(-7, b)", "quotient(-7, b)", "1.5e-3 * avogadro"),
    *("pi * exponentiale", "(a < b) * 3", "piecewise(1, a > b, 2, 0 < a < b, 3)"),
    *("piecewise(1, xor(a < b, a != b), 2)", "piecewise(1, !(a == b) || a >= b, 2)"),
    *("piecewise(1, implies(a < b, b <= a), 2)", "piecewise(1, a, 2)", "plus()", "times(a)"),
]


def test_every_function_has_libroadrunners_value(tmp_path):
    rules = {f"y{i}": formula for i, formula in enumerate(FORMULAS)}
    parameters = {"a": 0.3, "b": 2.5} | dict.fromkeys(rules)
    path = write_sbml(tmp_path / "math.xml", parameters=parameters, assign=rules)
    model, peer = popdyn.read_sbml(path), roadrunner.RoadRunner(str(path))
    values = {p.symbol: p.value for p in model.parameters}
    for name, formula in rules.items():
        assert evaluate(model[name], values) == pytest.approx(peer[name], rel=1e-12), formula
