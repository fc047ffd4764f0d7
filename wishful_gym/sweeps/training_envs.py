"""What a Stable-Baselines3 algorithm trains on, and which of its policies suits that."""

import functools
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor

from wishful_gym import WORLDS, compiled
from wishful_gym.envs.registration import Maker
from wishful_gym.envs.sb3 import TaskVecEnv
from wishful_gym.envs.vector import TaskVectorEnv
from wishful_gym.seeding import global_generators
from wishful_gym.sweeps import worlds
from wishful_gym.sweeps.cells import Cell
from wishful_gym.sweeps.settings import Setting
from wishful_gym.wrappers import Env

SMALLEST_IMAGE = 36  # that the convolutions of Stable-Baselines3 fit into


def vector_env(cell: Cell, make_env: Callable[[], Env], count: int, is_flat: bool) -> VecEnv:
    """Return `count` monitored copies of the cell's world."""
    if _has_native_vector_env(cell.world) and not is_flat:
        spec = cell.world.kind
        keywords = {"max_episode_steps": spec.max_episode_steps} | spec.kwargs | cell.world.keywords
        with global_generators(cell.seed):  # as for the env in which the model is scored
            envs = TaskVectorEnv(spec.entry_point.task_class, count, AutoresetMode.SAME_STEP, **keywords)
        return VecMonitor(TaskVecEnv(envs))

    def monitored(seed: int) -> Env:
        env = make_env()
        worlds.seed_env(env, seed)
        return Monitor(env)

    seeds = np.random.SeedSequence([cell.seed + cell.training, 1]).generate_state(count).tolist()
    return DummyVecEnv([functools.partial(monitored, seed) for seed in seeds])


def _has_native_vector_env(world: Setting) -> bool:
    """Whether the world is a bare task. The native vector env knows nothing of a wrapper or of an env's subclass."""
    spec = world.kind
    if spec.additional_wrappers or world.wrappers:
        return False
    if isinstance(spec.entry_point, Maker):
        return True
    is_as_shipped = not (spec.kwargs or spec.max_episode_steps or world.users_code)
    return spec.id in WORLDS and compiled.is_ours(spec.entry_point) and is_as_shipped


def needs_flattening(algorithm: type, space: gym.Space[object]) -> bool:
    """Whether the algorithm can read the observations only as one vector."""
    if isinstance(space, spaces.Dict):
        has_policy = any(name.startswith("MultiInput") for name in getattr(algorithm, "policy_aliases", ["MultiInput"]))
        return not has_policy or any(isinstance(it, spaces.Dict) or _is_unreadable(it) for it in space.values())
    return _is_unreadable(space)


def _is_unreadable(space: gym.Space[object]) -> bool:
    """Whether it is a tuple, or counts from another number than 0."""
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
    if isinstance(space, spaces.Dict):
        family = "MultiInput"
    elif is_image:
        family = "Cnn"
    else:
        family = "Mlp"
    names: list[str] = list(getattr(algorithm, "policy_aliases", [f"{family}Policy"]))
    for name in names:
        if name.startswith(family):
            return name
    raise ValueError(f"{algorithm.__name__} has no {family} policy: give `policy`, such as one of {names}")
