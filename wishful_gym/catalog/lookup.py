"""Worlds and agents by name, and the keywords that each takes."""

import functools
import importlib
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

import wishful_gym
from wishful_gym import agents, checks, zoo
from wishful_gym.agents import Agent
from wishful_gym.catalog.calls import parse_call
from wishful_gym.catalog.workspace import Workspaces
from wishful_gym.envs.registration import spec_for
from wishful_gym.fields import parameters_of
from wishful_gym.worlds.task import Task
from wishful_gym.wrappers import Env
from wishful_gym.zoo import ALGORITHMS

AGENTS: dict[str, type[Agent]] = {
    name: kind
    for name in sorted(agents.__all__)
    if isinstance(kind := getattr(agents, name), type) and kind not in (Agent, agents.Learner, agents.BasePlanner)
}
TRAINING: dict[str, Any] = {
    "total_timesteps": 100_000,
    "n_envs": 1,
    "policy": None,
    "reward_scale": 1.0,
    "decay_learning_rate": False,
    "tuned": True,
}
"""What a Stable-Baselines3 algorithm takes here besides its own keywords."""

_SET_BY_US = {"env", "policy", "seed", "tensorboard_log", "verbose", "_init_setup_model"}


def find_agent(name: str | type, workspaces: Workspaces | None = None) -> Any:
    """Return the class of an agent or an algorithm, or an algorithm's name as in `ALGORITHMS`.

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
    place, attribute = split_agent_name(name)
    if place.startswith("wishful_gym.agents") and attribute in AGENTS:  # as a stored spec names one of ours
        return AGENTS[attribute]
    if not place:
        raise ValueError(checks.unknown("agent", name, known) + ", or your own as file.py:Class")
    workspace, module = (Workspaces() if workspaces is None else workspaces).locate(place)
    classes = {key: value for key, value in vars(workspace.load(module)).items() if isinstance(value, type)}
    return find_agent(classes[checks.one_of(f"class in {place}", attribute, classes)])


def split_agent_name(name: str) -> tuple[str, str]:
    """Return the file or module, if any, and the class."""
    place, _, attribute = name.strip().rpartition(":" if ":" in name else ".")
    return place, attribute


def agent_name(kind: Any) -> str:
    return kind if isinstance(kind, str) else str(kind.__name__)


def is_algorithm(kind: str | type) -> bool:
    """Whether an agent trains as those of Stable-Baselines3 do."""
    return isinstance(kind, str) or (hasattr(kind, "learn") and hasattr(kind, "predict") and not hasattr(kind, "act"))


def training_settings(algorithm: str | type, env_id: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords of a training: the user's, over the zoo's tuned ones, over the defaults."""
    tuned = _tuned(algorithm, env_id) if isinstance(algorithm, str) and keywords.get("tuned", True) else {}
    return TRAINING | tuned | keywords


_tuned = functools.cache(zoo.settings)


def algorithm_class(algorithm: str | type) -> Any:
    if isinstance(algorithm, type):
        return algorithm
    with checks.needing_extra("rl", f"Stable-Baselines3 for {algorithm}"):
        return getattr(importlib.import_module("stable_baselines3"), algorithm)


def algorithm_parameters(algorithm: str | type) -> dict[str, inspect.Parameter]:
    """Return the parameters of an algorithm, with its parent's where it hands on `**keywords`."""
    found: dict[str, inspect.Parameter] = {}
    for kind in algorithm_class(algorithm).__mro__[:-1]:
        if "__init__" in vars(kind):
            _self, *listed = inspect.signature(kind.__init__).parameters.values()
            found = {it.name: it for it in listed if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)} | found
            if not any(it.kind is it.VAR_KEYWORD for it in listed):
                break
    return found


def agent_keywords(kind: Any) -> dict[str, Any] | None:
    """Return the keywords that an agent takes, with their defaults, or None if it takes any."""
    if is_algorithm(kind):
        own = algorithm_parameters(kind)
        return TRAINING | {name: it.default for name, it in own.items() if name not in _SET_BY_US}
    if kind in AGENTS.values():
        return {name: declared.default for name, declared in parameters_of(kind).items()}
    found = _keywords(kind)
    return found and {name: default for name, default in list(found.items())[1:] if name != "seed"}


def world_spec(world: str | Callable[..., Env], workspaces: Workspaces | None = None) -> EnvSpec:
    """Return a world's registration with its entry point loaded, so that `gym.make` needs no registry.

    `world` is a Gymnasium id in any letter case, a `Task`, or an env's class or a function that makes one. Each may be
    named as "module:Name" or "file.py:Name".
    """
    if isinstance(world, type) and issubclass(world, Task):
        return spec_for(world.__name__, world)
    if not isinstance(world, str):
        name = getattr(getattr(world, "func", world), "__name__", type(world).__name__)
        return EnvSpec(name.strip("<>"), cast(Any, world), order_enforce=False, disable_env_checker=True)
    place, _, name = world.strip().rpartition(":")
    if not place:
        return _registered(name)
    workspace, module = (Workspaces() if workspaces is None else workspaces).locate(place)
    earlier = gym.registry.pop(name, None)  # even if the user has imported an older text of the file
    try:
        defined = vars(workspace.load(module))
    finally:
        if earlier:
            gym.registry.setdefault(name, earlier)
    if name not in gym.registry and callable(defined.get(name)):
        return world_spec(defined[name])
    with workspace.entered():
        return _registered(name, [key for key, value in defined.items() if callable(value)])


def _registered(env_id: str, other_names: list[str] | None = None) -> EnvSpec:
    known = {candidate.lower(): spec for candidate, spec in gym.registry.items()}
    if env_id.lower() not in known:
        names = [*gym.registry, *(other_names or ())]
        raise ValueError(checks.unknown("world", env_id, names).partition(" Choose from")[0])
    spec = gym.registry.get(env_id) or known[env_id.lower()]
    return loaded(spec)


def loaded(spec: EnvSpec) -> EnvSpec:
    creator: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return replace(spec, entry_point=creator)


def find_world(env_id: str) -> Any:
    """Return the class behind a world's name."""
    return world_spec(env_id).entry_point


def world_id(env_id: str, spec: EnvSpec | None = None) -> str:
    """Return a world's name in its proper letter case."""
    place, colon, _ = env_id.strip().rpartition(":")
    return place + colon + (spec or world_spec(env_id)).id


def make_world(call: str) -> Env:
    """Make the env that a text such as "JobMarket-v0(years=20)" spells."""
    name, keywords = parse_call(call)
    spec = world_spec(name)
    known = world_keywords(spec)
    for keyword in keywords if known is not None else ():
        checks.one_of(f"parameter of {name}", keyword, [*(known or ()), "max_episode_steps"])
    return gym.make(spec, **keywords)


def is_our_world(call: str) -> bool:
    return call.partition("(")[0] in wishful_gym.WORLDS


def world_keywords(world: str | EnvSpec) -> dict[str, Any] | None:
    found = _keywords((world_spec(world) if isinstance(world, str) else world).entry_point)
    return found and {name: default for name, default in found.items() if name != "render_mode"}


def _keywords(factory: Any) -> dict[str, Any] | None:
    listed = inspect.signature(factory).parameters.values()
    if any(one.kind is one.VAR_KEYWORD for one in listed):
        return None
    return {one.name: one.default for one in listed}
