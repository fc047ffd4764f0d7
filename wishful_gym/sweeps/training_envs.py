"""What a Stable-Baselines3 algorithm trains on, and which of its policies suits that."""

import functools
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from wishful_gym import WORLDS, compiled
from wishful_gym.envs.sb3 import make_sb3_vec_env
from wishful_gym.sweeps import worlds
from wishful_gym.sweeps.cells import Cell
from wishful_gym.wrappers import Env

SMALLEST_IMAGE = 36  # that the convolutions of Stable-Baselines3 fit into


def vector_env(cell: Cell, make_env: Callable[[], Env], count: int, is_flat: bool) -> VecEnv:
    """Return `count` monitored copies of the cell's world."""
    spec = cell.world.kind
    # Our native vector envs know nothing of a subclass, a wrapper, or what another registration adds.
    is_as_shipped = not (spec.kwargs or spec.additional_wrappers or spec.max_episode_steps or cell.world.users_code)
    if spec.id in WORLDS and compiled.is_ours(spec.entry_point) and is_as_shipped and not is_flat:
        return make_sb3_vec_env(spec.id, count, **cell.world.keywords)

    def monitored(seed: int) -> Env:
        worlds.seed_env(env := make_env(), seed)
        return Monitor(env)

    seeds = np.random.SeedSequence([cell.seed + cell.training, 1]).generate_state(count).tolist()
    return DummyVecEnv([functools.partial(monitored, seed) for seed in seeds])


def needs_flattening(algorithm: type, space: gym.Space[object]) -> bool:
    """Whether the algorithm can read the observations only as one vector."""
    if isinstance(space, spaces.Dict):
        has_policy = any(name.startswith("MultiInput") for name in getattr(algorithm, "policy_aliases", ["MultiInput"]))
        return not has_policy or any(
            needs_flattening(object, it) or isinstance(it, spaces.Dict) for it in space.values()
        )
    return isinstance(space, spaces.Tuple) or bool(np.any(getattr(space, "start", 0)))


class _PlainSize:
    """Gives an extractor's size as a plain int. For MultiDiscrete it is NumPy's, which torch's LSTM refuses."""

    _features_dim: int

    @property
    def features_dim(self) -> int:
        return int(self._features_dim)


class _FlattenExtractor(_PlainSize, FlattenExtractor):
    pass


class _CombinedExtractor(_PlainSize, CombinedExtractor):
    pass


LSTM_EXTRACTORS = {"MlpLstmPolicy": _FlattenExtractor, "MultiInputLstmPolicy": _CombinedExtractor}


def policy_name(algorithm: type, space: gym.Space[object]) -> str:
    is_image = is_image_space(space) and sorted(space.shape or ())[1] >= SMALLEST_IMAGE
    family = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if is_image else "Mlp"
    names: list[str] = list(getattr(algorithm, "policy_aliases", [f"{family}Policy"]))
    for name in names:
        if name.startswith(family):
            return name
    raise ValueError(f"{algorithm.__name__} has no {family} policy: give `policy`, such as one of {names}")
