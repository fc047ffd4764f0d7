"""Finished cells on disk, so that an interrupted sweep can go on."""

import functools
import hashlib
import inspect
import shutil
import sys
from pathlib import Path
from typing import Any

import cloudpickle

from wishful_gym import storage
from wishful_gym.compiled import sources
from wishful_gym.experiments import catalog
from wishful_gym.experiments.cells import Cell, Score
from wishful_gym.experiments.folders import to_json, versions
from wishful_gym.experiments.settings import Setting


class Store:
    """A cell's file is named by its settings, and holds a digest of the code that scored it."""

    def __init__(self, folder: Path, tensorboard: bool) -> None:
        self.folder, self._tensorboard = folder, tensorboard
        self._digest = functools.lru_cache(maxsize=4096)(_digest_of_setting)
        self._code = functools.cache(_digest_of_code)

    def key(self, cell: Cell) -> str:
        repeats = cell.training if cell.agent.is_trained else cell.seeds
        shared = [cell.seed, repeats, cell.runs, cell.episodes, cell.method]
        return _digest(to_json([self._digest(cell.world), self._digest(cell.agent), shared]).encode())

    def stored_keys(self) -> set[str]:
        return {path.stem for path in (self.folder / "cells").glob("[!.]*.npz")}

    def read(self, cell: Cell) -> Score | None:
        try:
            content = storage.read_archive(self._path(cell), "cell")
        except (FileNotFoundError, ValueError):  # a damaged cell is simply scored again
            return None
        is_current = content["code"] == self._code_of(cell) and (content["logged"] or not self._tensorboard)
        return Score(content["samples"], content["facts"]) if is_current else None

    def write(self, cell: Cell, score: Score) -> None:
        content = {"cell": str(cell), "code": self._code_of(cell), "logged": self._tensorboard}
        storage.write_archive(self._path(cell), "cell", content | {"samples": score.samples, "facts": score.facts})

    def fresh_log_folder(self, cell: Cell) -> Path | None:
        """Return where the cell's TensorBoard run goes, rid of what an interrupted attempt left there."""
        if not self._tensorboard:
            return None
        folder = self.folder / "tensorboard" / cell.name(self.key(cell))
        shutil.rmtree(folder, ignore_errors=True)
        return folder

    def _path(self, cell: Cell) -> Path:
        return self.folder / "cells" / f"{self.key(cell)}.npz"

    def _code_of(self, cell: Cell) -> str:
        tuned = cell.agent.is_trained and catalog.training_settings(cell.agent.kind, cell.world.kind, {})
        return self._code(cell.world.kind, cell.agent.kind) + str(tuned or "")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _digest_of_setting(setting: Setting) -> str:
    keywords = sorted(setting.keywords.items())
    return _digest(to_json([setting.kind, setting.label, keywords, setting.markets]).encode())


def _digest_of_code(env_id: str, agent: Any) -> str:
    spec = catalog.world_spec(env_id)
    registered = [
        spec.entry_point,
        spec.max_episode_steps,
        *spec.kwargs,
        *spec.kwargs.values(),
        *spec.additional_wrappers,
    ]
    parts = [sources.source_digest().encode(), to_json(versions()).encode(), sources.digest_of_data(registered)]
    for kind in (catalog.find_world(env_id), agent):
        for ancestor in getattr(kind, "__mro__", ()):
            if not sources.is_ours(ancestor) and not sources.is_library(ancestor):
                parts += [_source_of(ancestor), _data_of(ancestor)]
    return _digest(b"".join(parts))


def _data_of(kind: type) -> bytes:
    """Return a digest of a user's class attributes and of the globals that its methods read."""
    members = [getattr(it, "__func__", getattr(it, "fget", it)) for it in vars(kind).values()]
    functions = [function for function in sources.functions_behind(members) if not sources.is_ours(function)]
    attributes = [value for name, value in vars(kind).items() if not name.startswith(("__", "_abc"))]
    return sources.digest_of_data([*attributes, *(it for function in functions for it in sources.named_by(function))])


def _source_of(kind: type) -> bytes:
    """Return the text of a user's class and of the modules of theirs that it imports."""
    files = set()
    namespaces = [value.__globals__ for value in vars(kind).values() if inspect.isfunction(value)]
    for namespace in [*namespaces, vars(sys.modules.get(kind.__module__, sys))]:
        homes = [vars(module) for value in list(namespace.values()) if (module := inspect.getmodule(value))]
        files |= {Path(home["__file__"]) for home in [namespace, *homes] if home.get("__file__")}
    installed = [Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1]]
    own = [file for file in sorted(files) if file.is_file() and not any(map(file.is_relative_to, installed))]
    # A class typed into a notebook has no file. Its pickle differs in every process, so it is never stale.
    typed_in = kind.__module__ == "__main__" and not hasattr(sys.modules["__main__"], "__file__")
    return b"".join(file.read_bytes() for file in own) + (cloudpickle.dumps(kind) if typed_in else b"")
