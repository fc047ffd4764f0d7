"""Making a world's env, and playing it at random."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from wishful_gym.envs.registration import spec_for
from wishful_gym.worlds.task import Task


class Step(NamedTuple):
    before: Any
    """The observation at which the action was chosen."""
    action: int
    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    t: int
    """How many steps of the episode came before this one."""


def make(world: str | EnvSpec | type[Task], **keywords: Any) -> Any:
    source = spec_for("Unregistered-v0", world) if isinstance(world, type) else world
    return gym.make(source, **keywords)


def play(env: Any, steps: int, seed: int | None = 0, *, keep_to_offer: bool = True) -> Iterator[Step]:
    """Yield this many steps, across episodes. The random actions do not depend on the seed."""
    before, info = env.reset(seed=seed)
    actions, t = range(env.action_space.n), 0
    for chance in np.random.default_rng(123).random(steps).tolist():
        offered = np.flatnonzero(info["action_mask"]) if keep_to_offer and "action_mask" in info else actions
        action = int(offered[int(chance * len(offered))])
        observation, reward, terminated, truncated, info = env.step(action)
        yield Step(before, action, observation, reward, terminated, truncated, info, t)
        before, t = observation, t + 1
        if terminated or truncated:
            (before, info), t = env.reset(), 0


def future(env: Any, steps: int) -> list[Any]:
    """Return what follows from where the env is now, when it takes each action in turn."""
    outcomes = []
    for t in range(steps):
        outcomes.append(env.step(t % env.action_space.n))
        _, _, terminated, truncated, _ = outcomes[-1]
        if terminated or truncated:
            outcomes.append(env.reset())
    return outcomes
