"""A cell is one agent in one world: the unit that is scored, stored and sent to workers."""

import errno
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents import Learner
from wishful_gym.catalog import lookup
from wishful_gym.mdp.model import MDP
from wishful_gym.output.logs import Log
from wishful_gym.seeding import global_generators
from wishful_gym.simulation.exact import can_be_scored_exactly, expected_return
from wishful_gym.simulation.result import Result
from wishful_gym.simulation.sampled import simulate
from wishful_gym.sweeps import summary, worlds
from wishful_gym.sweeps.settings import Setting
from wishful_gym.sweeps.summary import Score
from wishful_gym.sweeps.worlds import BuiltWorld
from wishful_gym.wrappers import Env

Progress = Callable[[float], None]
Outcome = Score | Exception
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
    title: str
    """The agent and the world, with the values that tell them from the sweep's others."""
    numeric_hparams: frozenset[str]
    """The keywords that are numbers anywhere in the sweep."""

    def __str__(self) -> str:
        return self.title

    @property
    def runs_users_code(self) -> bool:
        return bool(self.world.users_code or self.agent.users_code)

    @property
    def training_settings(self) -> dict[str, Any]:
        return lookup.training_settings(self.agent.kind, self.world.kind.id, self.agent.keywords)


def hparams(world: Setting, agent: Setting) -> dict[str, Any]:
    """Return the names and keywords of a cell, with the settings that a training takes unasked."""
    implied = lookup.training_settings(agent.kind, world.kind.id, agent.keywords) if agent.is_trained else {}
    return implied | summary.names(world, agent)


def attempt(cell: Cell, log_folder: Path | None, progress: Progress = lambda _: None) -> Outcome:
    """Return a cell's score, or the error that it ended in."""
    try:
        return score(cell, log_folder, progress)
    except SystemExit as stop:
        return RuntimeError(f"it called sys.exit({stop.code!r})")
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # a full disk is no fault of this cell, and would fail all the rest
        return error


def score(cell: Cell, log_folder: Path | None, progress: Progress) -> Score:
    """Score a cell, and write its TensorBoard run if a folder is given."""
    with cell.world.loaded(), cell.agent.loaded(), Log(log_folder) as log, ExitStack() as stack:
        built = worlds.built(cell.world, cell.seed)
        if log.is_open:
            log.hparams({"seed": cell.seed + cell.training} | hparams(cell.world, cell.agent), cell.numeric_hparams)
        if cell.agent.is_trained:
            from wishful_gym.sweeps.training import train_and_score

            return train_and_score(cell, built, log, progress)
        if compiled.is_ours(cell.agent.kind):
            env, agent = built.env, cell.agent.kind(built.world, **cell.agent.keywords)
        else:
            # A user's constructor expects the env itself, and may change it, or draw random numbers.
            env = built.new_env()
            if not isinstance(env, MDP):
                stack.callback(env.close)
            with global_generators(cell.seed):
                agent = cell.agent.kind(env, **cell.agent.keywords)
        found, last_agent = measure(agent, env, cell, built, cell.seeds, log)
        if cell.pictures:
            log.policy(last_agent, log.latest_step)
        return found


def measure(
    agent: Any, env: Env | MDP, cell: Cell, built: BuiltWorld, repeats: int, log: Log, deterministic: bool = False
) -> tuple[Score, Any]:
    """Return an agent's score, exact if it can be, and the agent as it ended up."""
    world, is_fixed = built.world, can_be_scored_exactly(agent)
    if is_fixed and world.has_mdp and cell.method == "auto":
        returns = np.atleast_1d(expected_return(agent, world))
        facts: dict[str, Any] = {"method": "exact", "optimum": built.optimum(), "markets": world.models}
        for step in (0, cell.span or world.mdp.steps * cell.episodes):
            log.returns(float(returns.mean()), built.optimum(), step)
        return Score({"return": returns, "share": returns / world.most_return}, facts), agent

    runs = (cell.runs or (world.models if world.models > 1 else 1000)) * repeats
    # The rule of a plain policy is all in `world`, which saves reading a toy-text table again.
    truth = world if is_fixed and world.has_task else env
    result = simulate(agent, truth, runs=runs, episodes=cell.episodes, seed=cell.seed, deterministic=deterministic)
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
    optimum = built.optimum(runs)  # fewer runs than markets live in the first markets alone
    if log.is_open:
        _log_lives(agent, result, cell.span, optimum, log)
    facts = {"method": "sampled", "optimum": optimum, "markets": world.models}
    if result.known_spread and world.models == 1 and not cell.agent.is_trained:
        facts["errors"] = _known_errors(result)
    return Score(samples, facts), result.last_agent


def _known_errors(result: Result) -> dict[str, tuple[float, float]]:
    """Return the standard errors that `simulate` knows better than the samples do, and what each rests on."""
    _, error, count = result.estimate
    errors, most = {"return": (error, count)}, float(result.world.most_return[0])
    return errors if np.isnan(most) else errors | {"share": (error / most, count)}


def _log_lives(agent: Any, result: Result, span: int, optimum: float | None, log: Log) -> None:
    lengths = result.lengths.mean(axis=0)
    if can_be_scored_exactly(agent):
        for step in (0, span or round(lengths.sum())):
            log.returns(result.mean, optimum, step, lengths.mean())
        return
    lived = lengths.cumsum()
    if len(lengths) == 1:  # a lone point cannot be seen, so the episode's return is drawn from its start
        log.returns(result.mean, optimum, 0, lengths[0])
        if isinstance(agent, Learner):
            log.scalar("agent/mutual_information", agent.information(), 0)
    for group in np.array_split(np.arange(len(lengths)), min(len(lengths), CURVE_POINTS)):
        step = round(lived[group[-1]])
        log.returns(result.returns[:, group].mean(), optimum, step, lengths[group].mean())
        log.scalar("agent/mutual_information", result.information[:, group[-1]].mean(), step)
