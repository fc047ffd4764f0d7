"""Worlds and agents by name, and the keywords that each takes."""

import functools
import importlib
import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

import wishful_gym
from wishful_gym import agents, checks, zoo
from wishful_gym.agents import Agent
from wishful_gym.agents.parameters import parameters_of
from wishful_gym.experiments.calls import parse_call
from wishful_gym.wrappers import Env
from wishful_gym.zoo import ALGORITHMS

AGENTS: dict[str, type[Agent]] = {
    name: kind
    for name in sorted(agents.__all__)
    if isinstance(kind := getattr(agents, name), type) and kind not in (Agent, agents.Learner)
}
TRAINING = {"total_timesteps": 100_000, "n_envs": 1, "reward_scale": 1.0, "decay_learning_rate": False, "tuned": True}
"""What a Stable-Baselines3 algorithm takes here besides its own keywords."""

_SET_BY_US = {"self", "env", "policy", "seed", "tensorboard_log", "verbose", "_init_setup_model"}


def find_agent(name: str | type) -> Any:
    """Return the class of an agent, or an algorithm's name as in `ALGORITHMS`.

    `name` is one of ours in any letter case, with or without underscores, or "module:Class" or "file.py:Class".
    """
    if isinstance(name, type):
        ours = name.__module__.startswith("stable_baselines3") and name.__name__ in ALGORITHMS
        return name.__name__ if ours else name
    known: dict[str, Any] = {**AGENTS, **{algorithm: algorithm for algorithm in ALGORITHMS}}
    bare = name.strip().lower().replace("_", "").replace("-", "")
    for candidate, found in known.items():
        if candidate.lower() == bare:
            return found
    place, _, attribute = name.rpartition(":" if ":" in name else ".")
    if not place:
        raise ValueError(checks.unknown("agent", name, known) + ", or your own as file.py:Class")
    file = Path(place if place.endswith(".py") else place.replace(".", "/") + ".py")
    if place.endswith(".py") and not file.is_file():
        raise ValueError(f"there is no file {place}")
    module = _run_file(file.resolve(), file.read_bytes()) if file.is_file() else importlib.import_module(place)
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    return find_agent(classes[checks.one_of(f"class in {place}", attribute, classes)])


@functools.cache
def _run_file(file: Path, source: bytes) -> Any:
    """Load a user's script. Left out of `sys.modules`, its classes travel to workers by value."""
    name = f"_user_file_{file.stem}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    try:
        exec(compile(source, file, "exec"), vars(module))
    finally:
        sys.path.remove(str(file.parent))
        del sys.modules[name]
    return module


def agent_name(kind: Any) -> str:
    return kind if isinstance(kind, str) else str(kind.__name__)


def training_settings(algorithm: str, env_id: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords of a training: the user's, over the zoo's tuned ones, over the defaults."""
    return TRAINING | (zoo.settings(algorithm, env_id) if keywords.get("tuned", True) else {}) | keywords


def algorithm_class(name: str) -> Any:
    with checks.needing_extra("rl", f"Stable-Baselines3 for {name}"):
        return getattr(importlib.import_module("stable_baselines3"), name)


def agent_keywords(kind: Any) -> dict[str, Any] | None:
    """Return the keywords that an agent takes, with their defaults, or None if it takes any."""
    if isinstance(kind, str):
        own = _keywords(algorithm_class(kind)) or {}
        return TRAINING | {name: default for name, default in own.items() if name not in _SET_BY_US}
    if kind in AGENTS.values():
        return {name: declared.default for name, declared in parameters_of(kind).items()}
    found = _keywords(kind)
    return found and {name: default for name, default in list(found.items())[1:] if name != "seed"}


def world_spec(env_id: str) -> EnvSpec:
    return gym.spec(world_id(env_id).rpartition(":")[2])


def find_world(env_id: str) -> Any:
    """Return the class behind a Gymnasium id, which may be given in any letter case or as "module:Id"."""
    spec = world_spec(env_id)
    return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


def world_id(env_id: str) -> str:
    module, colon, name = env_id.strip().rpartition(":")
    if module:
        importlib.import_module(module)
    known = {candidate.lower(): candidate for candidate in gym.registry}
    if name.lower() not in known:
        raise ValueError(checks.unknown("world", name, gym.registry).partition(" Choose from")[0])
    return module + colon + known[name.lower()]


def make_world(call: str) -> Env:
    """Make the env that a text such as "JobMarket-v0(years=20)" spells."""
    name, keywords = parse_call(call)
    known = world_keywords(name)
    for keyword in keywords if known is not None else ():
        checks.one_of(f"parameter of {name}", keyword, [*(known or ()), "max_episode_steps"])
    return gym.make(world_id(name), **keywords)


def is_our_world(call: str) -> bool:
    return call.partition("(")[0] in wishful_gym.WORLDS


def world_keywords(env_id: str) -> dict[str, Any] | None:
    found = _keywords(find_world(env_id))
    return found and {name: default for name, default in found.items() if name != "render_mode"}


def _keywords(factory: Any) -> dict[str, Any] | None:
    listed = inspect.signature(factory).parameters.values()
    if any(one.kind is one.VAR_KEYWORD for one in listed):
        return None
    return {one.name: one.default for one in listed}
