"""Which code is the user's own, and which text of each file Python really ran."""

import functools
import hashlib
import os
import sys
import sysconfig
import time
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import psutil

LIBRARIES = {"wishful_gym", "gymnasium", "stable_baselines3", "sb3_contrib", "torch", "numpy"}
"""Packages whose code is known by its version, wherever they are installed."""

MAIN = {"__main__", "__mp_main__"}
_NEVER_OWN = LIBRARIES | (sys.stdlib_module_names - MAIN)

Sources = dict[str, str]
"""The path of each source file, and what identifies the text that was run."""


class RecordingLoader(SourceFileLoader):
    """Runs a file's present text, and keeps its digest. Python's bytecode cache can miss a quick edit."""

    digest = ""

    def get_code(self, fullname: str) -> CodeType:
        text = self.get_data(self.path)
        self.digest = hashlib.sha256(text).hexdigest()
        return compile(text, self.path, "exec", dont_inherit=True)


def is_library(thing: object) -> bool:
    """Whether a class or a function comes from one of `LIBRARIES`."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] in LIBRARIES


def is_never_own(module_name: str) -> bool:
    """Whether a module is part of Python or of one of `LIBRARIES`."""
    return module_name.partition(".")[0] in _NEVER_OWN


@functools.cache
def is_own(module_name: str, path: str) -> bool:
    """Whether a module at this path is neither installed nor part of Python."""
    if is_never_own(module_name) or {"site-packages", "dist-packages"} & set(Path(path).parts):
        return False
    return not any(Path(path).is_relative_to(sysconfig.get_path(name)) for name in ("stdlib", "scripts"))


def own_modules() -> dict[str, ModuleType]:
    """Return the user's modules among those that are loaded, scripts and bare folders included."""
    found = {}
    for name, module in sys.modules.copy().items():
        if is_never_own(name) or not getattr(module, "__dict__", None):
            continue
        path = file_of(module) if name in MAIN else _imported_from(module)
        if path and is_own(name, path):
            found[name] = module
    return found


def _imported_from(module: ModuleType) -> str | None:
    """Return the module's file or bare folder, or None if it was made by hand."""
    if not vars(module).get("__spec__"):
        return None
    folders = vars(module).get("__path__", ())
    return file_of(module) or next(iter(folders), None)


def file_of(module: ModuleType | None) -> str | None:
    path = getattr(module, "__dict__", {}).get("__file__")
    return path if isinstance(path, str) and not path.startswith("<") else None


def sources_of(modules: list[ModuleType]) -> Sources:
    return {path: _as_loaded(module, path) for module in modules if (path := file_of(module))}


def digest_of_file(path: str) -> str | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return None


def in_this_process(thing: object) -> str:
    """Identify code that no file is known to hold. It equals nothing in another process."""
    return f"object {id(thing)} of process {os.getpid()}, started {_process_start()}"


def _as_loaded(module: ModuleType, path: str) -> str:
    loader = vars(module).get("__loader__")
    if isinstance(loader, RecordingLoader):
        return loader.digest
    digest = digest_of_file(path)
    if digest:
        status = Path(path).stat()
        if max(status.st_mtime, status.st_ctime) < _process_start():
            return digest
    # The file was saved while Python was open, so the module may be older than its text.
    return f"{digest} or older, {in_this_process(vars(module).get('__spec__'))}"


@functools.cache
def _process_start() -> float:
    """Return a time just before this Python could have read any of the user's files."""
    start: float = psutil.Process().create_time()
    if sys.platform == "linux":  # where the time of booting, and with it `start`, is cut to a whole second
        start += time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    return start + 0.02  # the clock ticks each 0.01 s, and Python takes longer than that to start
