"""Finding out whether a user's world is the same each time that it is made."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress

import numpy as np

from wishful_gym.seeding import global_generators
from wishful_gym.sweeps.settings import Setting
from wishful_gym.sweeps.worlds import is_ours, make_env, seed_env
from wishful_gym.worlds.world import world_of
from wishful_gym.wrappers import Env

PROBE_STEPS = 100


def fingerprint(setting: Setting, seed: int) -> str:
    """Return a digest of what the world turns out to be. Refuse one that differs each time that it is made."""
    if is_ours(setting):
        return ""
    with setting.loaded(), closing(make_env(setting, seed)) as one, closing(make_env(setting, seed)) as another:
        first = _traits(one)
        again = _traits(one)
        second = _traits(another)
    if first.get("behaviour") != again.get("behaviour"):
        # No seed fixes how it steps, so stepping it tells nothing of how it was made.
        first = {name: trait for name, trait in first.items() if name == "table"}
    first = {name: trait for name, trait in first.items() if trait == again.get(name)}  # counters are no traits
    for name, trait in first.items():
        if trait != second.get(name):
            raise ValueError(
                f"{setting} is drawn at random each time that it is made (its {name} differs), so agents would meet"
                " different worlds. Give it a seed, or draw it once and pass the result as a keyword, such as"
                " FrozenLake's desc"
            )
    return _digest(first)


def _traits(env: Env) -> dict[str, str]:
    """Return digests of an env's table, of a short seeded run, and of the data that it then holds."""
    world = world_of(env)
    traits = {}
    if world.has_mdp:
        traits["table"] = _digest(world.mdp.to_dict())
    # An env that fails when it is stepped is reported by its cells, and the other worlds are still scored.
    with global_generators(0), suppress(Exception):
        seed_env(env, 0)
        traits["behaviour"] = _digest(list(_short_run(env)))
        env.reset(seed=0)
        for name, value in vars(env.unwrapped).items():
            if not (isinstance(value, str) or _is_clock_reading(value)):  # text may name a temporary file
                traits[f"attribute `{name}`"] = _digest(value)
    return traits


def _is_clock_reading(value: object) -> bool:
    clocks = time.time, time.monotonic, time.perf_counter
    return isinstance(value, float) and any(0 <= clock() - value < 60 for clock in clocks)


def _short_run(env: Env) -> Iterator[object]:
    env.action_space.seed(0)
    yield _digest(env.reset(seed=0)[0])
    for _ in range(PROBE_STEPS):
        observation, reward, terminated, truncated, _info = env.step(env.action_space.sample())
        yield _digest([observation, reward, terminated, truncated])
        if terminated or truncated:
            env.reset()


def _digest(value: object) -> str:
    """Digest plain data. Any other object counts by its type alone."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        content = value.tobytes()
    elif isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        content = repr(sorted(map(_digest, items))).encode()
    elif isinstance(value, list | tuple):
        content = repr([_digest(item) for item in value]).encode()
    elif isinstance(value, str | int | float):
        content = repr(value).encode()
    else:
        content = repr(type(value).__name__).encode()
    return hashlib.sha256(content).hexdigest()
