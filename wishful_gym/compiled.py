"""How plain functions become machine code: compiling, caching, threads and random streams.

No other module knows Numba, and none is imported until a kernel is asked for.
"""

import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from wishful_gym.checks import Floats, whole

Kernel = Callable[..., Any]

_LIBRARIES = {"numpy", "numba", "scipy", "gymnasium", *sys.stdlib_module_names} - {"__main__"}
_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_PIECE_COST = 2_000_000  # simple operations, about a millisecond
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
    from numba.extending import register_jitable

    called = _called_by(function, set())
    with _inlining:
        for helper in called - _inlined:
            ours = is_ours(helper)
            options = {"_nrt": not ours, "boundscheck": not ours, "forceinline": ours}
            register_jitable(error_model="numpy", **options)(helper)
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


def as_tuple() -> Kernel:
    """Return the function `(array, constant length) -> tuple`, for use in kernels."""
    from numba.np.unsafe.ndarray import to_fixed_tuple

    function: Kernel = to_fixed_tuple
    return function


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
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


@functools.cache
def threads() -> int:
    """Return how many cores to use: all that this process may, or NUMBA_NUM_THREADS."""
    import numba

    return int(numba.config.NUMBA_NUM_THREADS)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads. A forked child has another id, and so gets its own."""
    return ThreadPoolExecutor(threads(), thread_name_prefix="wishful_gym")


def in_parallel(work: Callable[[int, int], object], count: int, cost: float, stop: Floats | None = None) -> None:
    """Call `work(first, last)` on pieces of range(count), on all cores. An item takes `cost` operations.

    Work whose single items can be long should poll `stop[0]`, which is raised at Ctrl-C.
    """
    if count * cost < _PIECE_COST / 8:
        work(0, count)
        return
    size = max(1, min(int(_PIECE_COST / cost), -(-count // threads())))
    firsts: Iterator[int] = iter(range(0, count, size))

    def drain() -> None:
        for first in firsts:
            work(first, min(first + size, count))

    # The caller lends a hand unless an item is so long that it would be deaf to Ctrl-C.
    helps = cost < 100 * _PIECE_COST
    futures = [_pool(os.getpid()).submit(drain) for _ in range(threads() - helps)]
    try:
        if helps:
            drain()
        for future in futures:
            future.result()
    except BaseException:
        for _ in firsts:
            pass
        if stop is not None:
            stop[0] = 1
        raise


def scratch(template: Any) -> Any:
    """Return a copy that shares no cache line with other data, for one thread to write to."""
    margin = 128 // template.itemsize
    copy = np.empty(template.size + 2 * margin, template.dtype)[margin:-margin].reshape(template.shape)
    copy[...] = template
    return copy


def seed_key(seed: int | None) -> np.uint64:
    """Return the key from which all streams of a seed descend. None draws a fresh one."""
    sequence = np.random.SeedSequence(None if seed is None else whole("seed", seed))
    return np.uint64(sequence.generate_state(1, np.uint64)[0])


def skip(key: Any, draws: int = 1) -> Any:
    """Return the key of the same stream without its first draws."""
    return key + np.uint64(draws) * _GAMMA


def substream(key: Any, index: int) -> Any:
    """Return output number `index` of SplitMix64 seeded with `key`: random bits, or a further key."""
    bits = skip(key, index + 1)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def uniform(key: np.uint64, index: int) -> float:
    """Return draw number `index` of a stream, in [0, 1). It depends on no earlier draw and on no thread."""
    return float(np.int64(substream(key, index) >> np.uint64(11))) * 2.0**-53
