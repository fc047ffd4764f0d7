"""What a piece of code depends on, so that nothing compiled or stored from it goes stale."""

import dis
import functools
import hashlib
import pickle
import sys
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_LIBRARIES = {"numpy", "numba", "scipy", "gymnasium", *sys.stdlib_module_names} - {"__main__"}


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


def is_ours(thing: Any) -> bool:
    return str(thing.__module__).partition(".")[0] == "wishful_gym"


def is_library(thing: Any) -> bool:
    return str(thing.__module__).partition(".")[0] in _LIBRARIES


def named_by(function: Any) -> list[Any]:
    """Return the globals, defaults and enclosed variables that a function refers to."""
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [*map(function.__globals__.get, _global_names(function.__code__)), *(function.__defaults__ or ()), *enclosed]


@functools.cache
def _global_names(code: CodeType) -> list[str]:
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return own + [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _global_names(inner)]


def functions_behind(things: Iterable[Any], found: list[FunctionType] | None = None) -> list[FunctionType]:
    """Return the plain functions among the things, and all that those call, libraries' aside."""
    found = [] if found is None else found
    for thing in things:
        for part in vars(thing).values() if isinstance(thing, Parts) else [thing]:
            if isinstance(part, FunctionType) and not is_library(part) and part not in found:
                found.append(part)
                functions_behind(named_by(part), found)
    return found


def digest_of_data(things: Iterable[Any]) -> bytes:
    """Return a digest of values. A function counts by its instructions, and a class or a module by its name."""
    digest = hashlib.sha256()
    for thing in things:
        if isinstance(thing, FunctionType):
            code = thing.__code__
            thing = repr([code.co_code, code.co_names, *(it for it in code.co_consts if not isinstance(it, CodeType))])
        elif isinstance(thing, type | ModuleType):
            thing = thing.__name__
        try:
            digest.update(pickle.dumps(thing))
        except (pickle.PicklingError, TypeError, AttributeError):
            digest.update(type(thing).__name__.encode())
    return digest.digest()


@functools.cache
def source_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
