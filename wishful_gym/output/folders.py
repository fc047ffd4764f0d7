"""Output folders: one job to a folder, one process at a time, and nothing of another job's overwritten."""

import csv
import errno
import functools
import itertools
import json
import platform
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

import filelock
import numpy as np

from wishful_gym.core import storage
from wishful_gym.mdp.model import MDP

MANIFEST = "spec.json"
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL}


@contextmanager
def claim(folder: storage.PathLike, kind: str, spec: Mapping[str, object]) -> Iterator[Path]:
    """Hold a folder for the job that `spec` describes, and record there how to repeat it."""
    with hold(folder, kind, spec, lambda: False):
        write_manifest(Path(folder), kind, spec)
        yield Path(folder)


@contextmanager
def hold(
    folder: storage.PathLike,
    kind: str,
    spec: Mapping[str, object],
    extends: Callable[[], bool],
    tidy_up: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """The folder must be new, empty, or this very job's, unless it is of this kind and the job `extends` it."""
    folder, stored = Path(folder), json.loads(to_json(spec))
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / MANIFEST).exists():
        _check_is_free(folder, kind, {}, extends)  # so that no lock is left among somebody else's files
    with _locked(folder):
        tidy_up()  # after a run that was killed
        _check_is_free(folder, kind, stored, extends)
        yield


def write_manifest(folder: Path, kind: str, spec: Mapping[str, object], **more: object) -> None:
    content = {"kind": kind, "format_version": storage.FORMAT_VERSION, "spec": spec, "versions": versions()}
    storage.write_text(folder / MANIFEST, to_json(content | more, 2) + "\n")


def _check_is_free(folder: Path, kind: str, new: dict[str, object], extends: Callable[[], bool]) -> None:
    manifest = folder / MANIFEST
    other = f"{folder} holds other results or files: choose another folder, or empty it"
    try:
        found = dict(json.loads(manifest.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        # The record is missing or damaged, but stored cells say by themselves whose they are.
        visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
        is_empty = not visible or (visible == [manifest] and manifest.stat().st_size == 0)
        if is_empty or (any(folder.glob("cells/*.npz")) and extends()):
            return
        raise FileExistsError(other) from None
    if found.get("kind") != kind:
        raise FileExistsError(other)
    storage.check_format(manifest, kind, found)
    old = dict(found.get("spec", {}))
    if old != new and not extends():
        keys = ("data" if key == "digest" else key for key in old | new if old.get(key) != new.get(key))
        changed = ", ".join(dict.fromkeys(keys))
        raise FileExistsError(f"{folder} holds other results, which differ in {changed}: choose another folder")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock: filelock.BaseFileLock = filelock.FileLock(folder / ".lock")
    advice = "wait for it, or choose another folder"
    try:
        try:
            lock.acquire(timeout=0)
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                raise
            # On a file system that has no locks, a file's being there serves as one.
            lock = filelock.SoftFileLock(folder / ".in_use")
            advice += f". If that run has died, delete {lock.lock_file}"
            lock.acquire(timeout=0)
    except filelock.Timeout:
        raise FileExistsError(f"another run is writing to {folder}: {advice}") from None
    try:
        yield
    finally:
        lock.release()


def to_json(content: object, indent: int | None = None) -> str:
    return json.dumps(content, default=_plain, indent=indent)


def _stored_module(kind: object) -> str:
    """Return a class's module. Stored specs and cells are known by it, so ours keep theirs wherever they move."""
    module: str = kind.__module__
    return re.sub(r"^wishful_gym\.agents\.(learners|planners)\.", "wishful_gym.agents.", module)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, MDP):
        return value.to_dict()
    if isinstance(value, functools.partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if callable(value):
        named = value if hasattr(value, "__qualname__") else type(value)
        return f"{_stored_module(named)}:{named.__qualname__}"
    raise TypeError(f"a {type(value).__name__} cannot be stored in a spec: use numbers, text, arrays or an MDP")


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("wishful_gym", "gymnasium", "numpy", "numba", "scipy", "stable_baselines3", "sb3_contrib", "torch"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


@contextmanager
def reserve(folder: storage.PathLike, kind: str, spec: Mapping[str, object], fresh: bool) -> Iterator["Results"]:
    """Hold a folder for a job, without touching its results. Another job's may be replaced only if `fresh`."""
    results = Results(Path(folder), kind, spec, fresh)
    with hold(folder, kind, spec, lambda: fresh or not results.files(), results.finish_replacing):
        yield results


class Results:
    """Results that are written whole or not at all, and that never replace different ones unasked."""

    def __init__(self, folder: Path, kind: str, spec: Mapping[str, object], fresh: bool) -> None:
        self.folder, self._kind, self._spec, self._fresh = folder, kind, spec, fresh
        self.unfinished = folder / ".unfinished"
        """For whatever the job keeps until its results are written."""
        self._draft, self._ready = folder / ".draft", folder / ".ready"

    def files(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("[!.]*") if path.name != MANIFEST)

    def write(self, write_files: Callable[[Path], None], is_final: bool = True) -> None:
        """Have the files written to a draft, and put that in place. Results that are not final may be replaced."""
        shutil.rmtree(self._draft, ignore_errors=True)
        try:
            self._draft.mkdir()
            write_files(self._draft)
            files = sorted(path.name for path in self._draft.iterdir())
            write_manifest(self._draft, self._kind, self._spec, files=files, is_final=is_final)
            may_replace = self._fresh or not self._manifest().get("is_final", True)
            if not (may_replace or all(_has_all_of(self._draft / it.name, it) for it in self._earlier(files))):
                self._set_aside()
            self._draft.rename(self._ready)
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)
            self.finish_replacing()

    def finish_replacing(self) -> None:
        """The old files go before the new ones come, so that not even a kill leaves a mixture."""
        if not self._ready.exists():
            return
        if (self._ready / MANIFEST).exists():
            for path in self._earlier([path.name for path in self._ready.iterdir() if path.name != MANIFEST]):
                path.unlink()
            (self._ready / MANIFEST).replace(self.folder / MANIFEST)
        for path in list(self._ready.iterdir()):
            path.replace(self.folder / path.name)
        self._ready.rmdir()
        shutil.rmtree(self.unfinished, ignore_errors=True)

    def _manifest(self) -> dict[str, list[str]]:
        return json.loads((self.folder / MANIFEST).read_bytes() or "{}") if (self.folder / MANIFEST).exists() else {}

    def _earlier(self, new: list[str]) -> list[Path]:
        """Return the files that these new ones supersede. Any others are the user's."""
        return [self.folder / name for name in self.files() if name in (*new, *self._manifest().get("files", ()))]

    def _set_aside(self) -> None:
        here = self.folder.resolve()
        beside = next(it for number in itertools.count(2) if not (it := Path(f"{here}-{number}")).exists())
        shutil.move(self._draft, beside)
        shutil.rmtree(self.unfinished, ignore_errors=True)
        raise FileExistsError(
            f"{self.folder} holds different results, so the new ones are in {beside}."
            " To replace a folder's results, pass --fresh"
        )


def _has_all_of(new: Path, old: Path) -> bool:
    """Whether a new table repeats every column of an old one. Figures and pages follow from the tables."""
    return old.suffix != ".csv" or (new.exists() and _columns(old) <= _columns(new))


def _columns(table: Path) -> set[tuple[str, ...]]:
    with table.open(encoding="utf-8", errors="replace", newline="") as file:
        return set(itertools.zip_longest(*csv.reader(file)))
