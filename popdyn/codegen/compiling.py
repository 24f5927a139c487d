"""How kernels are compiled: without the GIL, once, and into popdyn's cache folder.

numba's own `cache=True` fails where no folder is writable, crashes on a damaged entry, numbers its
files in a way that two kinds of CPU can race on, and misses a change in a function that a kernel
calls from another file. Its files are kept here in one folder per kernel, signature and CPU.

No other file uses numba's private names, which any release may change: see the upper bound on its
version in pyproject.toml.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin

from popdyn.runtime import cache as disk
from popdyn.runtime.progress import announce
from popdyn.runtime.sources import fingerprint

_OPTIONS = {"nogil": True, "error_model": "numpy"}
INLINE_OPTIONS = {"forceinline": True, "_nrt": False}  # without reference counts
llvm_lock = global_compiler_lock  # guards LLVM's global context, which popdyn shares with numba


class _KernelCache(NullCache):
    def __init__(self, function: Any) -> None:
        self._name, self._file = function.__name__, Path(function.__code__.co_filename)

    def _entry(self, signature: Any, codegen: Any) -> tuple[str, IndexDataCacheFile]:
        versions = numba.__version__, sys.version, codegen.magic_tuple()
        key = disk.key(fingerprint([self._file]), str(signature), versions)
        name = f"kernels/{self._name}-{key}"
        return name, IndexDataCacheFile(str(disk.folder() / name), "kernel", key)

    @staticmethod
    def _digest(name: str) -> bytes:
        paths = sorted((disk.folder() / name).glob("*.nb?"))
        return sha256(b"".join(path.read_bytes() for path in paths)).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name, files = self._entry(signature, context.codegen())
        with suppress(OSError):
            if disk.read(f"{name}/digest") == self._digest(name) and (stored := files.load(0)):
                return CompileResult._rebuild(context, *stored)
        announce("compiling its numerical kernels; later runs reuse them.")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        name, files = self._entry(signature, result.codegen)
        with suppress(OSError):
            (disk.folder() / name).mkdir(parents=True, exist_ok=True)
            files.flush()
            files.save(0, result._reduce())
            disk.write(f"{name}/digest", self._digest(name))


def _compiled(function: Callable[..., Any], cached: bool, **options: Any) -> Any:
    dispatcher = numba.njit(**_OPTIONS, no_cfunc_wrapper=True, **options)(function)
    if cached:
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It works in arrays that it is given, and allocates none."""
    return _compiled(function, cached=True, _nrt=False)


def pinned(dispatcher: Any) -> Callable[..., Any]:
    """A kernel whose callers always pass the same types, down to contiguous arrays.

    Working out the types of named tuples takes longer than solving a dozen cells.
    """
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return call


def allocating_kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls, and that may allocate, at the price of reference counts."""
    return _compiled(function, cached=True)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It allocates nothing."""
    return _compiled(function, cached=False, _nrt=False, no_cpython_wrapper=True)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper so small, or so hot, that the call would cost more than the work."""
    return _compiled(function, cached=False, no_cpython_wrapper=True, **INLINE_OPTIONS)


def define_operator(symbol: Any, kinds: tuple[type, ...], signature: Any, emit: Any) -> None:
    """Extend an operator to arguments of these kinds. `signature` is a function of their types."""

    class Template(AbstractTemplate):
        def generic(self, given: Any, keywords: Any) -> Any:
            fits = len(given) == len(kinds) and all(map(isinstance, given, kinds))
            return signature(*given) if fits else None

    infer_global(symbol)(Template)
    lower_builtin(symbol, *kinds)(emit)


def define_attributes(kind: type, resolve: Callable[[Any, str], Any]) -> None:
    """`resolve` gives the type of a named attribute of a type of this kind, or None."""
    members = {"key": kind, "generic_resolve": staticmethod(resolve)}
    infer_getattr(type("Template", (AttributeTemplate,), members))
