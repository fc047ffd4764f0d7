"""A cell is one agent in one world: the unit that is scored, stored and sent to workers."""

import functools
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from wishful_gym import compiled
from wishful_gym.checks import Floats
from wishful_gym.experiments.logs import Log
from wishful_gym.experiments.settings import Setting
from wishful_gym.mdp.induction import induct
from wishful_gym.simulation.exact import can_be_scored_exactly, expected_return
from wishful_gym.simulation.sampled import simulate
from wishful_gym.world import world_of

Progress = Callable[[float], None]
CURVE_POINTS = 200


@dataclass(frozen=True)
class Cell:
    world: Setting
    agent: Setting
    training: int
    """Which of a trained agent's independent trainings this is. 0 for other agents."""
    seed: int
    seeds: int
    runs: int | None
    episodes: int
    method: str
    span: int
    """The length in steps of the sweep's longest training, across which a fixed agent's line is drawn."""
    pictures: bool

    def __str__(self) -> str:
        return f"{self.agent}{f' seed={self.seed + self.training}' * self.agent.is_trained} in {self.world}"

    def name(self, key: str) -> str:
        """Return a file name that tells cells apart by the key, and is readable whatever the labels hold."""
        return re.sub(r"[^A-Za-z0-9=.-]+", "_", str(self).replace("..", "_")).strip("._-=")[:120] + f"_{key[:6]}"


@dataclass(frozen=True)
class Score:
    samples: dict[str, Floats]
    """For each measure, its value in each run or market."""
    facts: dict[str, Any]


class Stage:
    """A world, built once for all the agents that meet it."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        env: Any = gym.make(setting.kind, **setting.keywords)
        self.env = env.sample(setting.markets) if setting.markets else env
        self.world = world_of(self.env)

    @functools.cached_property
    def optimum(self) -> float | None:
        if not self.world.has_mdp:
            return None
        mdp = self.world.mdp
        return float(mdp.from_start(induct(mdp, mdp.steps, 1.0).values[0]).mean())


_held = threading.local()


def stage_for(world: Setting) -> Stage:
    """Return the world's stage. A thread keeps only its latest, since cells come world by world."""
    stage: Stage | None = getattr(_held, "stage", None)
    if stage is None or stage.setting.identity != world.identity:
        stage = _held.stage = None  # so that two are never in memory at once
        stage = _held.stage = Stage(world)
    return stage


def clear_stage() -> None:
    _held.stage = None


def score(cell: Cell, log_folder: Path | None, progress: Progress) -> Score:
    """Score a cell, and write its TensorBoard run if a folder is given."""
    stage = stage_for(cell.world)
    with Log(log_folder) as log:
        log.hparams(
            {"world": cell.world.label, "agent": cell.agent.label, "seed": cell.seed + cell.training}
            | cell.world.columns
            | cell.agent.columns
        )
        if cell.agent.is_trained:
            from wishful_gym.experiments.training import train_and_score

            return train_and_score(cell, stage, log, progress)
        ours = compiled.is_ours(cell.agent.kind)  # a user's own constructor expects the env itself
        agent = cell.agent.kind(stage.world if ours else stage.env, **cell.agent.keywords)
        found, last_agent = measure(agent, cell, stage, cell.seeds, log)
        if cell.pictures:
            log.policy(last_agent, log.latest_step)
        return found


def measure(agent: Any, cell: Cell, stage: Stage, repeats: int, log: Log, **options: bool) -> tuple[Score, Any]:
    """Return an agent's score, exact if it can be, and the agent as it ended up."""
    world, is_fixed = stage.world, can_be_scored_exactly(agent)
    facts = {"optimum": stage.optimum}
    if is_fixed and world.has_mdp and cell.method == "auto":
        returns = np.atleast_1d(expected_return(agent, world))
        for step in (0, cell.span or world.mdp.steps * cell.episodes):
            log.returns(float(returns.mean()), stage.optimum, step)
        return Score({"return": returns, "share": returns / world.most_return}, facts | {"method": "exact"}), agent

    runs = (cell.runs or (world.models if world.models > 1 else 1000)) * repeats
    # The rule of a plain policy is all in `world`, which saves reading a toy-text table again.
    env = world if is_fixed and world.rule else stage.env
    result = simulate(agent, env, runs=runs, episodes=cell.episodes, seed=cell.seed, **options)
    defined = ~np.isnan(result.share)
    samples = {
        "return": result.returns.mean(axis=1),
        "share": np.nansum(result.share, axis=1) / np.where(defined.any(axis=1), defined.sum(axis=1), np.nan),
        "information": result.information[:, -1].copy(),
        "moving": result.moves.sum(axis=1) / result.lengths.sum(axis=1),
    }
    if cell.episodes > 1:
        samples["final_return"] = result.returns[:, -1].copy()
    if runs > world.models > 1:
        # Runs in one market are not independent, so the market is the sample.
        market = np.arange(runs) % world.models
        samples = {name: np.bincount(market, values) / np.bincount(market) for name, values in samples.items()}
    if log.is_open:
        _log_lives(result, is_fixed, cell.span, stage.optimum, log)
    return Score(samples, facts | {"method": "sampled"}), result.last_agent


def _log_lives(result: Any, is_fixed: bool, span: int, optimum: float | None, log: Log) -> None:
    lengths = result.lengths.mean(axis=0)
    if is_fixed:
        for step in (0, span or round(lengths.sum())):
            log.returns(result.mean, optimum, step, lengths.mean())
        return
    lived = lengths.cumsum()
    for group in np.array_split(np.arange(len(lengths)), min(len(lengths), CURVE_POINTS)):
        step = round(lived[group[-1]])
        log.returns(result.returns[:, group].mean(), optimum, step, lengths[group].mean())
        log.scalar("agent/mutual_information", result.information[:, group[-1]].mean(), step)
