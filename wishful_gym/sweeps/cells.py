"""A cell is one agent in one world: the unit that is scored, stored and sent to workers."""

import functools
import itertools
import json
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from wishful_gym.catalog.agents import is_algorithm, is_training_function, training_settings
from wishful_gym.catalog.loading import LIBRARIES, Importer, package_of
from wishful_gym.core.checks import Floats
from wishful_gym.core.wrappers import Env
from wishful_gym.mdp.model import MDP
from wishful_gym.sweeps.spec import Entry

MEASURES = ("return", "share", "final_return", "deterministic_return", "information", "moving")
TAKEN = {"world", "agent", "method", "n", "optimum", "gap", "cost", "timesteps", "baseline", "samples"} | {
    name + suffix for name in (*MEASURES, "gain", "share_gain") for suffix in ("", "_se", "_low", "_high")
}


@dataclass(frozen=True, eq=False)
class Setting:
    """One world or one agent of a sweep, with all its keywords."""

    kind: Any
    """A world's `EnvSpec`, or an `AgentKind`."""
    name: object
    """The text or the class by which the spec names it."""
    importer: Importer | None
    """Where it was loaded from, if it is named by a file or a module."""
    label: str
    keywords: dict[str, Any]
    columns: dict[str, object]
    """The keywords as a table shows them."""
    varied: tuple[str, ...]
    entry: int
    """Which of the spec's worlds, or agents, it comes from."""
    markets: int | None = None
    wrappers: tuple[Callable[..., Env], ...] = ()
    """A world's registered wrappers, if any is the user's. Its `EnvSpec` could hold only their names."""
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __str__(self) -> str:
        return " ".join([self.label, *(f"{name}={self.columns[name]}" for name in self.varied)])

    @functools.cached_property
    def is_trained(self) -> bool:
        """Of an agent."""
        return is_algorithm(self.kind) or is_training_function(self.kind)

    @functools.cached_property
    def has_users_code(self) -> bool:
        """Whether it holds a class, a function or another object that no library's version stands for."""
        parts = [self.kind, self.keywords]
        if isinstance(self.kind, EnvSpec):
            spec = self.kind
            parts = [spec.entry_point, spec.kwargs, self.keywords, self.wrappers]
            parts += [wrapper.kwargs for wrapper in spec.additional_wrappers]
        return _has_users_code(parts)

    def loaded(self) -> AbstractContextManager[None]:
        """Return a context in which its code can run, and import what lies beside it."""
        return self.importer.active() if self.importer and self.has_users_code else nullcontext()


@dataclass(frozen=True, kw_only=True)
class Cell:
    world: Setting
    agent: Setting
    training: int = 0
    """Which of a trained agent's independent trainings this is. 0 for other agents."""
    seed: int
    seeds: int = 1
    runs: int | None = None
    episodes: int = 1
    method: str
    span: int = 0
    """The length in steps of the sweep's longest training, across which a fixed agent's line is drawn."""
    pictures: bool = False
    title: str
    """The agent and the world, with the values that tell them from the sweep's others."""
    numeric_hparams: frozenset[str]
    """The keywords that are numbers anywhere in the sweep."""
    protocol: Callable[..., "Score"] | None = None
    """What scores it in place of `scoring.as_in_a_sweep`, with the same arguments. Its `method` must name it."""

    def __str__(self) -> str:
        return self.title

    @property
    def runs_users_code(self) -> bool:
        return self.world.has_users_code or self.agent.has_users_code

    @property
    def training_settings(self) -> dict[str, Any]:
        return training_settings(self.agent.kind, self.world.kind.id, self.agent.keywords)


@dataclass(frozen=True)
class Score:
    samples: dict[str, Floats]
    """For each measure, its value in each run or market."""
    facts: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)
    """What a model has saved of itself."""
    policy: object = None
    """What was trained, which is never stored."""


Outcome = Score | Exception


def names(world: Setting, agent: Setting) -> dict[str, object]:
    """Return the columns that say what a row is. A keyword whose name is taken gets its owner's as a prefix."""
    of_world = {f"world_{name}" if name in TAKEN else name: value for name, value in world.columns.items()}
    own = {f"agent_{name}" if name in TAKEN or name in of_world else name: it for name, it in agent.columns.items()}
    return {"world": world.label, **of_world, "agent": agent.label, **own}


def hparams(world: Setting, agent: Setting) -> dict[str, object]:
    """Return the names and keywords of a cell, with the settings that a training takes unasked."""
    columns = names(world, agent)
    if not agent.is_trained:
        return columns
    return training_settings(agent.kind, world.kind.id, agent.keywords) | columns


def settings_of(entry: Entry, index: int, label: str, **shared: Any) -> Iterator[Setting]:
    """Yield a setting for each combination in `vary`, whose last list changes fastest. All have the `shared` fields."""
    fixed = {name: shown(name, value, index) for name, value in entry.fixed.items()}
    shared |= {"label": entry.label or label, "varied": tuple(entry.vary), "entry": index}
    for combination in itertools.product(*map(enumerate, entry.vary.values())):
        keywords, columns = dict(entry.fixed), dict(fixed)
        for name, (position, value) in zip(entry.vary, combination, strict=True):
            keywords[name], columns[name] = value, shown(name, value, position)
        yield Setting(keywords=keywords, columns=columns, **shared)


def shown(name: str, value: object, position: int) -> object:
    """Return a keyword's value as a table shows it: itself, short JSON, or its position in its list."""
    if isinstance(value, str | int | float | np.generic | None):
        return value
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, list | tuple | dict):
        text = json.dumps(value, default=str)
        if len(text) <= 60:
            return text
    return f"{name} {position}"


def titles(settings: list[Setting]) -> dict[Setting, str]:
    """Name each setting by its label, its varied values, and those that tell it from others with that label."""
    first: dict[str, dict[str, object]] = {}
    telling: dict[str, set[str]] = {}
    for setting in settings:
        own = setting.columns
        other = first.setdefault(setting.label, own)
        differing = {name for name in own | other if own.get(name, ...) != other.get(name, ...)}
        telling.setdefault(setting.label, set()).update(differing)

    def title(setting: Setting) -> str:
        names = [name for name in setting.columns if name in setting.varied or name in telling[setting.label]]
        # A file's name holds only so much, and the values matter most.
        return " ".join([setting.label[-40:], *(f"{name}={str(setting.columns[name])[-30:]}" for name in names)])

    return {setting: title(setting) for setting in settings}


def _has_users_code(value: object) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(_has_users_code, value))
    is_data = isinstance(value, str | int | float | np.generic | np.ndarray | MDP | None)
    is_library_code = hasattr(value, "__qualname__") and package_of(value) in LIBRARIES
    return not (is_data or is_library_code)
