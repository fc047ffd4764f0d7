"""Running contracts, and what they share: random play, and comparing values and samples.

Each test of samples is a bound that holds for any distribution, so skewed returns raise no false alarm.
"""

import copy
import functools
import io
import itertools
import math
import pickle
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from wishful_gym.core.checks import Floats
from wishful_gym.core.rollout import RandomActor, Transition, endless, rollout
from wishful_gym.core.seeding import global_generators
from wishful_gym.core.wrappers import Env

Subject = TypeVar("Subject")
FALSE_ALARM = 1e-8  # for one comparison; a whole check makes fewer than a hundred
EPISODES, MOST_STEPS = 500, 100  # how many episodes are compared, and where they are cut short

are_equal = functools.partial(data_equivalence, exact=True)
make: Callable[..., Any] = gym.make  # untyped, since the checks read what only our envs have


def run(name: str, contracts: Mapping[str, Callable[[Subject], None]], subject: Subject) -> list[str]:
    """Check the contracts in turn, and return their names. Any error in one means that it is broken."""
    for contract, check in contracts.items():
        try:
            with global_generators(0):
                check(subject)
        except Exception as error:
            cause = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
            raise AssertionError(f'{name} breaks the contract "{contract}": {cause}') from error
    return list(contracts)


def require(holds: object, cause: str) -> None:
    if not holds:
        raise AssertionError(cause)


@contextmanager
def no_global_draws() -> Iterator[None]:
    before = _global_states()
    yield
    for library, state in before.items():
        is_untouched = are_equal(state, _global_states()[library])
        require(is_untouched, f"it uses the global generator of {library}; draw from `rng` instead")


def clones(thing: Subject) -> dict[str, Subject]:
    return {"a copy": copy.deepcopy(thing), "a pickle": _through_pickle(thing)}


def _global_states() -> dict[str, Any]:
    states = {"Python": random.getstate(), "NumPy": np.random.get_state()}  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().numpy()
    return states


def _through_pickle(thing: Any) -> Any:
    """Pickle and unpickle. Classes are handed over directly, since pickle cannot find one made inside a function."""
    classes: list[type] = []

    class Writer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not isinstance(part, type):
                return None
            classes.append(part)
            return len(classes) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, index: int) -> type:
            return classes[index]

    file = io.BytesIO()
    Writer(file).dump(thing)
    return Reader(io.BytesIO(file.getvalue())).load()


def play(env: Env, steps: int, *, keep_to_offer: bool = True) -> Iterator[Transition]:
    """Return this many steps of random play, across episodes, always from the same seeds."""
    return itertools.islice(rollout(RandomActor(env, 123, keep_to_offer), env, endless(seed=0)), steps)


def future(env: Any, steps: int) -> list[Any]:
    """Return what follows from where the env is now, when it takes each action in turn."""
    outcomes = []
    for t in range(steps):
        outcomes.append(env.step(t % env.action_space.n))
        _, _, terminated, truncated, _ = outcomes[-1]
        if terminated or truncated:
            outcomes.append(env.reset())
    return outcomes


def require_alike(measures: list[str], samples: dict[str, Floats]) -> None:
    """Require two named samples, each of shape (draws, measures), to have one distribution in every measure.

    This is the Kolmogorov-Smirnov test. With n draws each, a gap d has a chance of at most e * exp(-n * d ** 2).
    """
    (first_name, first), (second_name, second) = samples.items()
    widest_gap = math.sqrt(math.log(math.e * len(measures) / FALSE_ALARM) / len(first))
    for measure, ones, others in zip(measures, first.T, second.T, strict=True):
        means = f"{ones.mean():.4g} in {first_name} and {others.mean():.4g} in {second_name}"
        gap = max(_lead(ones, others), _lead(others, ones))
        require(gap <= widest_gap, f"{measure} is distributed differently; its mean is {means}")


def is_plausible(mean: float, expected: float, spread: float, draws: int, tests: int) -> bool:
    """Whether draws that lie within a range of width `spread` could have this mean, by Hoeffding's inequality."""
    margin = spread * math.sqrt(math.log(2 * tests / FALSE_ALARM) / (2 * draws))
    return abs(mean - expected) <= margin + 1e-9 * abs(expected)


def _lead(ones: Floats, others: Floats) -> float:
    """Return the most by which one distribution function exceeds the other. Rounding errors count as ties."""
    ones, others = np.sort(ones), np.sort(others)
    rounding = 1e-9 * np.abs(ones).max()
    counts = ones.searchsorted(ones, "right") - others.searchsorted(ones + rounding, "right")
    return float(counts.max() / len(ones))
