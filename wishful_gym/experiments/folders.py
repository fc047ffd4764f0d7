"""Output folders: one job to a folder, one process at a time, and nothing of another job's overwritten."""

import functools
import json
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from wishful_gym import storage
from wishful_gym.mdp.model import MDP

MANIFEST = "spec.json"


@contextmanager
def claim(
    folder: storage.PathLike, kind: str, spec: dict[str, Any], extends: Callable[[], bool] = lambda: False
) -> Iterator[Path]:
    """Hold a folder for the job that `spec` describes, and record there how to repeat it.

    The folder must be new, empty, or this very job's, unless it is of this kind and the job `extends` it.
    """
    folder = Path(folder)
    text = to_json({"kind": kind, "format_version": storage.FORMAT_VERSION, "spec": spec, "versions": versions()}, 2)
    manifest, other = (folder / MANIFEST, f"{folder} holds other results or files: choose another folder, or empty it")
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not manifest.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise FileExistsError(other)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise FileExistsError(f"another run is writing to {folder}: wait for it, or choose another folder") from None
    try:
        if manifest.exists():
            found = {}
            with suppress(ValueError, TypeError):
                found = dict(json.loads(manifest.read_bytes()))
            if found.get("kind") != kind:
                raise FileExistsError(other)
            storage.check_format(manifest, kind, found)
            old, new = dict(found.get("spec", {})), json.loads(text)["spec"]
            if old != new and not extends():
                changed = ", ".join(key for key in old | new if old.get(key) != new.get(key))
                raise FileExistsError(f"{folder} holds other results, which differ in {changed}: choose another folder")
        storage.write_text(manifest, text + "\n")
        yield folder
    finally:
        lock.release()


def to_json(content: Any, indent: int | None = None) -> str:
    return json.dumps(content, default=_plain, indent=indent)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, MDP):
        return value.to_dict()
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    raise TypeError(f"a {type(value).__name__} cannot be stored in a spec: use numbers, text, arrays or an MDP")


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("wishful_gym", "gymnasium", "numpy", "numba", "scipy", "stable_baselines3", "torch"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
