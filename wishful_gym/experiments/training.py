"""Training a Stable-Baselines3 algorithm in a cell, scored exactly as it learns where the world allows."""

import functools
import json
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from wishful_gym.agents.tabulating import as_policy
from wishful_gym.envs.base import WorldEnv
from wishful_gym.envs.sb3 import make_sb3_vec_env
from wishful_gym.experiments import catalog
from wishful_gym.experiments.cells import Cell, Progress, Score, Stage, measure
from wishful_gym.experiments.logs import Log
from wishful_gym.seeding import global_generators
from wishful_gym.simulation.exact import expected_return
from wishful_gym.simulation.result import Estimate

CHECKPOINTS, PICTURES = 40, 4


def train_and_score(cell: Cell, stage: Stage, log: Log, progress: Progress) -> Score:
    if cell.world.markets:
        raise ValueError(f"{cell.agent.kind} trains in one world, not in a batch of markets: vary market_seed")
    settings = catalog.training_settings(cell.agent.kind, cell.world.kind, cell.agent.keywords)
    with global_generators(cell.seed + cell.training):  # Stable-Baselines3 draws from them
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # faster for networks this small, and the same on any machine
        try:
            model = _train(cell, stage, settings, _Checkpoints(cell, stage, log, progress))
        finally:
            torch.set_num_threads(threads)

    samples: dict[str, Any] = {}
    facts = {"timesteps": model.num_timesteps, "settings": json.dumps(settings, default=str)}
    for deterministic in (True, False):
        if stage.world.layout.shape:
            agent = as_policy(model, stage.world, deterministic=deterministic)
            facts["policy"] = agent.choices
            found, _ = measure(agent, cell, stage, 1, Log(None))
        else:
            found, _ = measure(model, cell, stage, 1, Log(None), deterministic=deterministic)
        means = {name: np.array([Estimate.of(values).mean]) for name, values in found.samples.items()}
        samples |= {"deterministic_return": means["return"]} if deterministic else means
    log.evaluation(float(samples["return"][0]), stage.optimum, model.num_timesteps)
    return Score(samples, facts | found.facts | {"method": f"trained, {found.facts['method']}"})


def _train(cell: Cell, stage: Stage, settings: dict[str, Any], checkpoints: "_Checkpoints") -> Any:
    keywords = {name: value for name, value in settings.items() if name not in catalog.TRAINING}
    env_id, seed, count = cell.world.kind, cell.seed + cell.training, settings["n_envs"]
    envs: VecEnv
    if isinstance(stage.env.unwrapped, WorldEnv):
        envs = make_sb3_vec_env(env_id, count, **cell.world.keywords)
    else:
        envs = make_vec_env(env_id, count, env_kwargs=cell.world.keywords)
    kind = catalog.algorithm_class(cell.agent.kind)
    if settings["decay_learning_rate"]:
        rate = keywords.get("learning_rate", (catalog.agent_keywords(cell.agent.kind) or {})["learning_rate"])
        keywords["learning_rate"] = functools.partial(_decayed, rate)
    keywords = {"device": "cpu", "stats_window_size": max(100, count)} | keywords
    model = kind("MlpPolicy", _ScaledRewards(envs, settings["reward_scale"]), seed=seed, **keywords)
    # Env i gets seed + i, so without this the trainings of neighbouring seeds would share nearly all their luck.
    envs.seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
    model.set_logger(Logger(None, [_Forward(checkpoints.log)]))
    checkpoints.total = settings["total_timesteps"]
    return model.learn(checkpoints.total, checkpoints, log_interval=None)


def _decayed(rate: float, remaining: float) -> float:
    return rate * max(0.0, remaining)


class _ScaledRewards(VecEnvWrapper):
    """Scales what the learner sees. The monitor inside still reports true rewards."""

    def __init__(self, envs: VecEnv, scale: float) -> None:
        super().__init__(envs)
        self.scale = scale

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, self.scale * rewards, dones, infos


class _Forward(KVWriter):
    """Passes Stable-Baselines3's own scalars to our log, under their own tags."""

    def __init__(self, log: Log) -> None:
        self.log = log

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        for tag, value in key_values.items():
            if "tensorboard" not in key_excluded[tag]:
                self.log.scalar(tag, float(value), step)


class _Checkpoints(BaseCallback):
    def __init__(self, cell: Cell, stage: Stage, log: Log, progress: Progress) -> None:
        super().__init__()
        self.cell, self.stage, self.log, self.progress = cell, stage, log, progress
        self.total, self.passed = 1, -1

    def _on_step(self) -> bool:
        reached = min(CHECKPOINTS, CHECKPOINTS * self.num_timesteps // self.total)
        if reached > self.passed:
            self.passed = reached
            self.progress(reached / CHECKPOINTS)
            if self.log.is_open:
                self._record()
        return True

    def _record(self) -> None:
        world = self.stage.world
        self.model.dump_logs()
        if world.has_mdp:
            value = float(expected_return(self.model, world))
            self.log.evaluation(value, self.stage.optimum, self.num_timesteps)
        if self.cell.pictures and world.layout.shape and self.passed % (CHECKPOINTS // PICTURES) == 0:
            self.log.policy(as_policy(self.model, world), self.num_timesteps)
        self.log.flush()
