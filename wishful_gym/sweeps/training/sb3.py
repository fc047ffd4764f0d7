"""Training a Stable-Baselines3 algorithm in a cell, scored exactly as it learns where the world allows."""

import copy
import functools
import inspect
import numbers
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from statistics import fmean
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from wishful_gym.catalog.agents import TRAINING, algorithm_class, algorithm_parameters
from wishful_gym.core.seeding import global_generators
from wishful_gym.core.wrappers import Env
from wishful_gym.envs.sb3 import TaskVecEnv
from wishful_gym.output.logs import Log
from wishful_gym.output.messages import Progress
from wishful_gym.simulation.exact import expected_return, is_table, resolve
from wishful_gym.sweeps import worlds
from wishful_gym.sweeps.cells import Cell
from wishful_gym.sweeps.training.trained import CHECKPOINTS, OVERRUN, Trained, derived_seed, repeatably
from wishful_gym.sweeps.worlds import BuiltWorld
from wishful_gym.worlds.world import world_of

PICTURES = 4
SMALLEST_IMAGE = 36  # that the convolutions of Stable-Baselines3 fit into


@contextmanager
def training(cell: Cell, built: BuiltWorld, log: Log, progress: Progress) -> Iterator[Trained]:
    kind, settings, seed = algorithm_class(cell.agent.kind), cell.training_settings, cell.seed + cell.training
    is_flat = needs_flattening(kind, cast(Env, built.env).observation_space)

    def make_env() -> Env:
        env = worlds.make_env(cell.world, cell.seed)
        return gym.wrappers.FlattenObservation(env) if is_flat else env

    with repeatably(seed), closing(make_env()) as env:
        settings["policy"] = settings["policy"] or policy_name(kind, env.observation_space)
        if is_flat:
            built = copy.copy(built)
            built.world = world_of(env)
        with closing(vector_env(cell, make_env, settings["n_envs"], is_flat)) as envs:
            model = _train(kind, envs, seed, settings, _Checkpoints(cell, built, env, log, progress))
        # What is left is what a saved model has. A buffer may take hundreds of megabytes.
        vars(model).update({name: None for name in ("env", "rollout_buffer", "replay_buffer") if name in vars(model)})
        yield Trained(model, model, env, built, model.num_timesteps, settings)


def _train(kind: type, envs: VecEnv, seed: int, settings: dict[str, Any], checkpoints: "_Checkpoints") -> BaseAlgorithm:
    taken = algorithm_parameters(kind)
    ours = {"seed": seed, "device": "cpu", "stats_window_size": max(100, envs.num_envs)}
    keywords: dict[str, Any] = {name: value for name, value in ours.items() if name in taken}
    keywords |= {name: copy.deepcopy(value) for name, value in settings.items() if name not in TRAINING}
    if settings["decay_learning_rate"]:
        first_rate = keywords.get("learning_rate", taken["learning_rate"].default)
        keywords["learning_rate"] = functools.partial(_decayed, first_rate)
    if extractor := LSTM_EXTRACTORS.get(settings["policy"]):
        keywords["policy_kwargs"] = {"features_extractor_class": extractor} | (keywords.get("policy_kwargs") or {})
    envs.action_space.seed(seed)
    model: BaseAlgorithm = kind(settings["policy"], _ScaledRewards(envs, settings["reward_scale"]), **keywords)
    envs.seed(derived_seed(seed))
    model.set_logger(Logger(None, [_Forward(checkpoints.log)]))
    options: dict[str, Any] = {"callback": checkpoints, "log_interval": None}
    if _can_mask(kind) and not envs.has_attr("action_masks"):
        options["use_masking"] = False  # every action is on offer
    model.learn(checkpoints.total, **options)
    return model


def _can_mask(kind: type) -> bool:
    """Whether the algorithm asks its env which actions are on offer, unless `learn` is told not to."""
    methods = [vars(parent)["learn"] for parent in kind.__mro__ if "learn" in vars(parent)]
    return any("use_masking" in inspect.signature(learn).parameters for learn in methods)


def _decayed(rate: float, remaining: float) -> float:
    return rate * max(0.0, remaining)


class _ScaledRewards(VecEnvWrapper):
    """Scales what the learner sees. The monitor inside still reports true rewards."""

    def __init__(self, envs: VecEnv, scale: float) -> None:
        super().__init__(envs)
        self.scale = scale

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, self.scale * rewards, dones, infos


class _Forward(KVWriter):
    """Passes Stable-Baselines3's own scalars to our log, under their own tags."""

    def __init__(self, log: Log) -> None:
        self.log = log

    def write(self, key_values: dict[str, object], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        for tag, value in key_values.items():
            if "tensorboard" not in key_excluded[tag] and isinstance(value, numbers.Real):
                self.log.scalar(tag, float(value), step)


class _Checkpoints(BaseCallback):
    def __init__(self, cell: Cell, built: BuiltWorld, env: Env, log: Log, progress: Progress) -> None:
        super().__init__()
        self.cell = cell
        self.built = built
        self.env = env
        self.log = log
        self.progress = progress
        self.total: int = cell.training_settings["total_timesteps"]
        self.passed = -1  # the latest checkpoint

    def _on_step(self) -> bool:
        reached = min(CHECKPOINTS, CHECKPOINTS * self.num_timesteps // self.total)
        if reached > self.passed:
            self.passed = reached
            self.progress(reached / CHECKPOINTS)
            if self.log.is_open:
                self._record()
        # A sweep rounds a training up to a whole rollout, but a protocol's budget holds.
        return not self.cell.protocol or self.num_timesteps + self.training_env.num_envs <= OVERRUN * self.total

    def _record(self) -> None:
        self.model.dump_logs()
        world, agent = self.built.world, None
        is_drawn = self.cell.pictures and self.passed % (CHECKPOINTS // PICTURES) == 0
        is_exact = world.has_mdp and not self.cell.protocol
        if is_exact or is_drawn:
            with global_generators(0):  # so that logging changes nothing about the training
                agent = resolve(self.model, self.env, False)[0]
        if is_exact and is_table(agent):
            self.log.evaluation(float(expected_return(agent, world)), self.built.optimum(), self.num_timesteps)
        elif episodes := self.model.ep_info_buffer:
            self.log.evaluation(fmean(it["r"] for it in episodes), self.built.optimum(), self.num_timesteps)
        if is_drawn:
            self.log.policy(agent, self.num_timesteps)
        self.log.flush()


def vector_env(cell: Cell, make_env: Callable[[], Env], count: int, is_flat: bool) -> VecEnv:
    """Return `count` monitored copies of the cell's world."""
    if not is_flat and (envs := worlds.native_vector_env(cell.world, cell.seed, count, AutoresetMode.SAME_STEP)):
        return VecMonitor(TaskVecEnv(envs))

    def monitored(seed: int) -> Env:
        env = make_env()
        worlds.seed_env(env, seed)
        return Monitor(env)

    seeds = np.random.SeedSequence([cell.seed + cell.training, 1]).generate_state(count).tolist()
    return DummyVecEnv([functools.partial(monitored, seed) for seed in seeds])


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
    if isinstance(space, spaces.Dict):
        family = "MultiInput"
    elif is_image_space(space) and sorted(space.shape or ())[1] >= SMALLEST_IMAGE:
        family = "Cnn"
    else:
        family = "Mlp"
    names: list[str] = list(getattr(algorithm, "policy_aliases", [f"{family}Policy"]))
    for name in names:
        if name.startswith(family):
            return name
    raise ValueError(f"{algorithm.__name__} has no {family} policy: give `policy`, such as one of {names}")
