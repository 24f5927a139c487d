"""numba's private names: kept in one file, and under an upper bound on its version."""

import ast
import re
import tomllib
from importlib import import_module
from pathlib import Path

import numba
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
COMPILING = ROOT / "popdyn/codegen/compiling.py"
ADVICE = "Check popdyn/codegen/compiling.py against it, then set the bounds in pyproject.toml."


def test_the_installed_numba_is_within_the_declared_bounds():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (bounds,) = (x.specifier for x in map(Requirement, declared) if x.name == "numba")
    assert any(bound.operator == "<" for bound in bounds), "numba has no upper bound."
    assert bounds.contains(numba.__version__, prereleases=True), (
        f"numba {numba.__version__} is outside {bounds}. {ADVICE}"
    )


def exists(module, dotted):
    try:
        found = import_module(module)
        for name in dotted.split("."):
            found = getattr(found, name)
    except (ImportError, AttributeError):
        return False
    return True


def test_the_installed_numba_has_the_private_names():
    """The file is read and not imported, so that a missing name is reported as such."""
    wanted = [
        (node.module, alias.name)
        for node in ast.walk(ast.parse(COMPILING.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("numba.core")
        for alias in node.names
    ]
    assert wanted
    wanted += [("numba.core.compiler", f"CompileResult.{x}") for x in ("_rebuild", "_reduce")]
    wanted += [("numba.core.caching", f"IndexDataCacheFile.{x}") for x in ("load", "save", "flush")]
    wanted += [("numba.core.options", "DefaultOptions._nrt")]
    missing = [".".join(each) for each in wanted if not exists(*each)]
    missing += ["a dispatcher's _cache"] * (not hasattr(numba.njit(lambda: 0), "_cache"))
    assert not missing, f"numba {numba.__version__} lacks {', '.join(missing)}. {ADVICE}"


def test_no_other_file_uses_them():
    private = re.compile(r"\bnumba\.(core|cpython|np|misc|_)|from numba import .*\bcore\b|\b_nrt\b")
    files = (ROOT / "popdyn").rglob("*.py")
    assert [path for path in files if private.search(path.read_text("utf-8"))] == [COMPILING]
