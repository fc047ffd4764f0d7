"""Compiling plain functions, and caching the result on disk."""

import functools
import hashlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

Kernel = Callable[..., Any]

LANES = 64  # eight of the widest vectors

_LIBRARIES = {"numpy", "numba", "scipy", "gymnasium", *sys.stdlib_module_names} - {"__main__"}
_inlined: set[FunctionType] = set()
_inlining = threading.Lock()


class Parts(ModuleType):
    """Named functions for a kernel to close over. Numba reads a module's attributes as it compiles."""

    is_users = False
    """Whether a user's class shaped them, even if every function is ours."""

    def __init__(self, name: str, **parts: Any) -> None:
        super().__init__(name)
        vars(self).update(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        # Numba pickles a closure to key its disk cache, and the key must be equal in every process.
        return str, (self.__name__,)


def kernel(function: Callable[..., Any], *parts: Parts, release_gil: bool = True) -> Kernel:
    """Compile a function together with every plain function that it or its parts call.

    Our own code is cached on disk, and may not allocate, which spares it reference counting.
    A user's code may allocate, has its indexes checked, and is compiled afresh in each process.
    """
    import numba

    from wishful_gym.compiled import extensions

    called = _called_by(function, set())
    with _inlining:
        for helper in called - _inlined:
            if helper is lane_room:
                extensions.teach_as_stack_room(helper, LANES)
            else:
                extensions.teach(helper, trusted=is_ours(helper))
            _inlined.add(helper)

    # The name picks the cache file. Numba alone would miss a change in a helper from another file.
    function.__qualname__ = "_".join([function.__name__, *(part.__name__ for part in parts), source_digest()])
    jit = functools.partial(numba.njit, function, nogil=release_gil, error_model="numpy", _nrt=False)
    try:
        compiled: Kernel = jit(cache=all(map(is_ours, called)) and not any(part.is_users for part in parts))
    except RuntimeError:  # no folder for the cache is writable
        compiled = jit()
    return compiled


def bind(compiled: Any, *example: Any) -> Kernel:
    """Return the kernel's entry point for arguments of these very types, which skips Numba's dispatch."""
    import numba

    try:
        entry: Kernel = compiled.compile(types_of(example))
    except (numba.core.errors.NumbaError, numba.core.errors.UnsupportedBytecodeError) as error:
        raise CannotCompileError(str(error)) from error
    return entry


def types_of(values: tuple[Any, ...]) -> tuple[Any, ...]:
    import numba

    return tuple(map(numba.typeof, values))


class CannotCompileError(TypeError):
    """The function uses Python that Numba does not support."""


def pinned(arguments: tuple[Any, ...]) -> Any:
    """Return a stand-in for a tuple of arrays and numbers, which a bound kernel takes at the cost of one number."""
    from wishful_gym.compiled.extensions import Pinned

    return Pinned(arguments, _laying_down())


@functools.cache
def _laying_down() -> Kernel:
    from wishful_gym.compiled.extensions import store

    parts = Parts("store", store=store)

    def lay_down(address: int, contents: Any) -> None:
        parts.store(address, contents)

    return kernel(lay_down, parts)


def as_tuple() -> Kernel:
    """Return the function `(array, constant length) -> tuple`, for use in kernels."""
    from numba.np.unsafe.ndarray import to_fixed_tuple

    function: Kernel = to_fixed_tuple
    return function


def lane_room() -> Any:
    """Return room for LANES floats. In a kernel it is on the stack, from where the compiler moves it to registers."""
    return np.empty(LANES)


def is_ours(thing: Any) -> bool:
    return str(thing.__module__).partition(".")[0] == "wishful_gym"


def is_library(thing: Any) -> bool:
    return str(thing.__module__).partition(".")[0] in _LIBRARIES


def _called_by(function: Any, found: set[FunctionType]) -> set[FunctionType]:
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    for value in named + [cell.cell_contents for cell in function.__closure__ or ()]:
        for part in vars(value).values() if isinstance(value, Parts) else [value]:
            if isinstance(part, FunctionType) and not is_library(part) and part not in found:
                found.add(part)
                _called_by(part, found)
    return found


@functools.cache
def source_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
