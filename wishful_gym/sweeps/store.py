"""Finished cells on disk, and which of them a run may use again."""

import collections
import functools
import hashlib
import re
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from wishful_gym.core import storage
from wishful_gym.core.flags import for_caller
from wishful_gym.output.folders import to_json, versions
from wishful_gym.output.messages import say
from wishful_gym.sweeps.cells import Cell, Outcome, Score, Setting
from wishful_gym.sweeps.grid import Grid

Logs = dict[str, bytes]
"""The files of a TensorBoard run. They travel as bytes, since workers may share no disk."""

DIGEST_LENGTH = 24
ANY_RUN = "any"
"""Names a run that began with `reuse`, and so takes the cells of every earlier run for its own."""


class Store:
    """A cell's file is named by its settings, and records a stamp of our code and the run that scored it.

    Our own cells are reused while their stamp stays the same. Nothing can tell whether a user's code still does what
    it did, so its cells are reused only if the user says so with `reuse`.
    """

    def __init__(self, folder: Path, grid: Grid, *, reuse: bool, fresh: bool) -> None:
        self.folder = folder
        self._is_logged = grid.spec.tensorboard
        self._reuse, self._fresh = reuse, fresh
        self._unfinished, self._failed = folder / ".unfinished", folder / ".failed"
        self._run = ""
        self._names = _names(grid.worlds) | _names(grid.agents)
        self._counts: collections.Counter[tuple[str, str]] = collections.Counter()

    def begin(self, cells: Iterable[Cell]) -> None:
        """Mark the folder as holding an unfinished run. Stop and ask if one has left cells of the user's code."""
        self._run = self._unfinished.read_text("utf-8") if self._unfinished.exists() else ""
        if self._run and not (self._reuse or self._fresh):
            self._ask_about_own_code(cells)
        if not self._run and self._failed.exists():
            self._run = self._failed.read_text("utf-8")
        self._run = (self._run or ANY_RUN) if self._reuse else uuid.uuid4().hex
        storage.write_text(self._unfinished, self._run)

    def _ask_about_own_code(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            if cell.runs_users_code and (content := self._content(cell)) and not self._objection(cell, content):
                raise ValueError(
                    f"an interrupted run left finished cells of your own code, such as {cell}."
                    " Pass --reuse if that code has not changed since, or else --fresh"
                )

    def finish(self, has_failures: bool) -> None:
        """Mark the run as finished, and say what became of the stored cells."""
        self._unfinished.replace(self._failed)  # a cell that failed may have left an earlier run's file
        if not has_failures:
            self._failed.unlink()
        for (verb, reason), count in self._counts.items():
            say(for_caller(f"{verb} {count:,} stored {'cell' if count == 1 else 'cells'} {reason}."))

    def key(self, cell: Cell) -> str:
        world, world_twin = self._names[cell.world]
        agent, agent_twin = self._names[cell.agent]
        repeats = cell.training if cell.agent.is_trained else cell.seeds
        key = _digest([world, agent, [cell.seed, repeats, cell.runs, cell.episodes, cell.method]])
        return f"{key}-{world_twin}-{agent_twin}" if world_twin or agent_twin else key

    def is_covered_by(self, cells: Iterable[Cell]) -> bool:
        """Whether these cells include all that are stored, so that no result would be lost."""
        orphans = {path.stem.partition("-")[0] for path in self.folder.glob("cells/[!.]*.npz")}  # twins share it
        orphans.difference_update(map(self.key, cells))
        return not orphans

    def read(self, cell: Cell) -> Score | None:
        """Return the cell's stored score if it may be reused."""
        if (content := self._content(cell)) is None:
            return None
        if objection := self._objection(cell, content):
            self._counts["Scored again", objection] += 1
            return None
        whose = "of your code, as --reuse asks" if cell.runs_users_code else "of built-in agents and worlds"
        self._counts["Reused", whose] += 1
        return Score(content["samples"], content["facts"])

    def write(self, cell: Cell, score: Score) -> None:
        shutil.rmtree(self.model_folder(cell), ignore_errors=True)
        for name, content in score.files.items():
            with storage.replacing(self.model_folder(cell) / name) as draft:
                draft.write_bytes(content)
        record = {"cell": str(cell), "stamp": _stamp(cell), "run": self._run, "logged": self._is_logged}
        storage.write_archive(self._path(cell), "cell", record | {"samples": score.samples, "facts": score.facts})

    def replace(self, cell: Cell, outcome: Outcome, logs: Logs) -> None:
        """Store a cell that was logged elsewhere. If it failed, whatever is stored stays."""
        if not isinstance(outcome, Score):
            return
        if log_folder := self.log_folder(cell):
            self.remove_log(cell)
            log_folder.mkdir(parents=True, exist_ok=True)
            for name, content in logs.items():
                (log_folder / Path(name).name).write_bytes(content)
        self.write(cell, outcome)

    def log_folder(self, cell: Cell) -> Path | None:
        """Return where the cell's TensorBoard run belongs. Its name is readable whatever the labels hold."""
        return self.folder / "tensorboard" / self.model_folder(cell).name if self._is_logged else None

    def model_folder(self, cell: Cell) -> Path:
        return self.folder / "models" / f"{_slug(cell.title)[:150]}_{self._log_suffix(cell)}"

    def has(self, cell: Cell) -> bool:
        return self._path(cell).exists()

    def remove_log(self, cell: Cell) -> None:
        """Remove the cell's TensorBoard run, which an earlier sweep may have given another title."""
        earlier = self._earlier_logs.get(self._log_suffix(cell), []) if self.has(cell) else []
        for folder in [self.log_folder(cell), *earlier]:
            if folder:
                shutil.rmtree(folder, ignore_errors=True)

    @functools.cached_property
    def _earlier_logs(self) -> dict[str, list[Path]]:
        found = collections.defaultdict(list)
        for folder in self.folder.glob("tensorboard/*"):
            found[folder.name.rpartition("_")[2]].append(folder)
        return found

    def _log_suffix(self, cell: Cell) -> str:
        key = self.key(cell)
        digest, twins = key[:DIGEST_LENGTH], key[DIGEST_LENGTH:]
        return digest[:6] + twins

    def _objection(self, cell: Cell, content: dict[str, Any]) -> str | None:
        """Return why a stored cell cannot be reused, if it cannot."""
        if self._fresh:
            return "as --fresh asks"
        if content.get("stamp") != _stamp(cell):
            return "from another version, file or registration"
        if self._is_logged and not content["logged"]:
            return "that had no logs"
        if cell.runs_users_code and self._run not in (content["run"], ANY_RUN):
            return "from before the interrupted run" if self._reuse else "that ran your code (--reuse keeps them)"
        return None

    def _content(self, cell: Cell) -> dict[str, Any] | None:
        try:
            return storage.read_archive(self._path(cell), "cell")
        except (FileNotFoundError, ValueError):  # a damaged cell is simply scored again
            return None

    def _path(self, cell: Cell) -> Path:
        return self.folder / "cells" / f"{self.key(cell)}.npz"


def _stamp(cell: Cell) -> str:
    """Return a digest of all that decides a cell's figures, besides its key and the user's code."""
    libraries = ["gymnasium", "numpy"]
    if cell.agent.is_trained:
        libraries += ["stable_baselines3", "sb3_contrib", "torch"]
    parts: list[object] = [storage.source_digest(), [versions().get(name) for name in libraries]]
    spec = cell.world.kind
    parts += [getattr(spec.entry_point, "task_class", None), spec.entry_point, spec.max_episode_steps]
    if not cell.world.has_users_code:  # or else they may hold anything
        parts += [spec.kwargs, [vars(wrapper) for wrapper in spec.additional_wrappers]]
    if cell.agent.has_users_code:
        parts.append(cell.agent.name)
    if cell.agent.is_trained:
        parts.append(cell.training_settings)
    return _digest(parts)


def _names(settings: list[Setting]) -> dict[Setting, tuple[str, int]]:
    """Return a digest of each setting, and how many before it have the same, as two classes of one name do."""
    names = {}
    seen: collections.Counter[str] = collections.Counter()
    for setting in settings:
        is_world = isinstance(setting.kind, EnvSpec)
        kind = setting.name if is_world else setting.kind
        digest = _digest([kind, setting.label, sorted(setting.keywords.items()), setting.markets])
        names[setting] = digest, seen[digest]
        seen[digest] += 1
    return names


def _digest(content: object) -> str:
    return hashlib.sha256(to_json(content).encode()).hexdigest()[:DIGEST_LENGTH]


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9=.-]+", "_", text.replace("..", "_")).strip("._-=")
