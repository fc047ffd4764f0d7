"""Compiling plain functions, and caching the result on disk."""

import functools
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from wishful_gym.compiled.sources import Parts, digest_of_data, functions_behind, is_ours, named_by, source_digest

Kernel = Callable[..., Any]

LANES = 64  # eight of the widest vectors

_taught: dict[FunctionType, bytes] = {}  # with a digest of the data that a user's function was compiled with
_teaching = threading.Lock()


def kernel(function: Callable[..., Any], *parts: Parts, release_gil: bool = True) -> Kernel:
    """Compile a function together with every plain function that it or its parts call.

    Our own code is cached on disk, and may not allocate, which spares it reference counting.
    A user's code may allocate, has its indexes checked, and is compiled afresh in each process.
    """
    import numba

    from wishful_gym.compiled import extensions

    called = functions_behind(named_by(function))
    with _teaching:
        for helper in set(called) - _taught.keys():
            if helper is lane_room:
                extensions.teach_as_stack_room(helper, LANES)
            else:
                extensions.teach(helper, trusted=is_ours(helper))
            _taught[helper] = _data_behind(helper)

    # The name picks the cache file. Numba alone would miss a change in a helper from another file.
    function.__qualname__ = "_".join([function.__name__, *(part.__name__ for part in parts), source_digest()])
    jit = functools.partial(numba.njit, function, nogil=release_gil, error_model="numpy", _nrt=False)
    try:
        compiled: Kernel = jit(cache=all(map(is_ours, called)) and not any(part.is_users for part in parts))
    except RuntimeError:  # no folder for the cache is writable
        compiled = jit()
    return compiled


def is_outdated(parts: Parts) -> bool:
    """Whether a user's function among the parts reads a global that has changed since Numba froze it."""
    return any(_taught[it] != _data_behind(it) for it in functions_behind([parts]) if it in _taught)


def _data_behind(function: FunctionType) -> bytes:
    return b"" if is_ours(function) else digest_of_data(named_by(function))


def bind(compiled: Any, *example: Any) -> Kernel:
    """Return the kernel's entry point for arguments of these very types, which skips Numba's dispatch."""
    import numba

    try:
        entry: Kernel = compiled.compile(tuple(map(numba.typeof, example)))
    except (numba.core.errors.NumbaError, numba.core.errors.UnsupportedBytecodeError, NotImplementedError) as error:
        raise CannotCompileError(str(error)) from error
    return entry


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


def few(count: int) -> int:
    """Return a count that is worth compiling for, because loops so short unroll. For any other, 0."""
    return count if count <= 8 else 0


def lane_room() -> Any:
    """Return room for LANES floats. In a kernel it is on the stack, from where the compiler moves it to registers."""
    return np.empty(LANES)
