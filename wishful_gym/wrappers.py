"""Which Gymnasium wrappers leave a world as it is."""

from typing import Any, NamedTuple

import gymnasium as gym

Env = gym.Env[Any, Any]

_HARMLESS = {
    "gymnasium.OrderEnforcing",
    "gymnasium.PassiveEnvChecker",
    "gymnasium.RecordEpisodeStatistics",
    "gymnasium.RecordVideo",
    "gymnasium.RenderCollection",
    "gymnasium.HumanRendering",
    "gymnasium.TimeLimit",
    "stable_baselines3.Monitor",
    "wishful_gym.LogEpisodes",
}


class Unwrapped(NamedTuple):
    core: Env
    time_limit: int | None
    obstacle: str | None
    """Why the core's tables may not describe the wrapped env, or None if they do."""


def look_through(env: Env) -> Unwrapped:
    if not isinstance(env, gym.Env):
        hint = f"; call gym.make({env!r}) first" if isinstance(env, str) else ""
        raise TypeError(f"expected one Gymnasium env or an MDP, not a {type(env).__name__}{hint}")
    limits, obstacle = [], None
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        if f"{_package(type(env))}.{type(env).__name__}" not in _HARMLESS:
            obstacle = obstacle or f"the wrapper {type(env).__name__} may change what the env does"
        env = env.env
    if getattr(env, "fickle_passenger", False):
        obstacle = obstacle or "Taxi's fickle passenger is missing from its table"
    authors = {_package(kind) for kind in type(env).__mro__[:-3] if {"step", "reset"} & set(vars(kind))}
    if len(authors) > 1:
        obstacle = obstacle or f"{type(env).__name__} overrides the step or reset of the env it extends"
    return Unwrapped(env, min(limits, default=None), obstacle)


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]
