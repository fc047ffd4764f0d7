"""Many lives of an agent, by the fastest loop that can run them."""

from typing import Any

import numpy as np

from wishful_gym import checks, compiled
from wishful_gym.agents.base import Agent
from wishful_gym.mdp.model import MDP
from wishful_gym.simulation import compiled_loop, plain_loop
from wishful_gym.simulation.exact import meet
from wishful_gym.simulation.result import EPISODE, TRIAL, Result
from wishful_gym.world import World
from wishful_gym.wrappers import Env

MAX_TOTAL_STEPS = 1e12  # hours of compiled steps


def simulate(
    agent: Any,
    env: Env | MDP | World,
    *,
    runs: int | None = None,
    episodes: int = 1,
    seed: int | None = 0,
    record: bool = False,
    deterministic: bool = False,
) -> Result:
    """Let `runs` copies of the agent each live for `episodes` episodes. The agent itself is not changed.

    Results depend on the seed alone, and agents given the same seed meet the same luck.

    Args:
        agent: one of ours, a Stable-Baselines3 model, or any object with `act` and perhaps `step`.
        env: the true world. In a batch of MDPs, run i lives in member i modulo their number.
        runs: by default 1,000, or one for each member of a batch.
        record: keep every step, for `Result.trials`.
        deterministic: let a Stable-Baselines3 model take its most likely actions.
    """
    agent, world = meet(agent, env, deterministic)
    runs = checks.whole("runs", (world.models if world.models > 1 else 1000) if runs is None else runs, 1)
    lives, steps = (runs, checks.whole("episodes", episodes, 1)), world.layout.steps
    if record and not (steps and world.layout.shape):
        raise ValueError("record=True needs discrete observations and a time limit")
    size = 2 * EPISODE.itemsize + record * (steps or 0) * 4 * TRIAL.itemsize
    checks.fits_in_memory(f"the results of {runs:,} runs of {episodes:,} episodes", runs * episodes * size)
    if (total := runs * episodes * (steps or 1)) > MAX_TOTAL_STEPS:
        raise ValueError(f"{total:.3g} steps are over the limit of {MAX_TOTAL_STEPS:g} for one simulation")

    summaries, key = np.empty(lives, EPISODE), compiled.seed_key(seed)
    trials = np.zeros((*lives, steps or 0) if record else (0, 0, 0), TRIAL)
    mind, rule = agent.mind(steps or 0) if isinstance(agent, Agent) else None, world.rule
    if mind and rule:
        learnt = compiled_loop.run(mind, world, rule, key, summaries, trials)
        last = agent.with_tables(learnt) if learnt else agent
    else:
        last = plain_loop.run(agent, env, world, key, summaries, trials, deterministic)

    if world.notes_what_appeared:
        offered = np.where(summaries["notes"] > 0, summaries["notes"], np.nan)
    else:
        offered = world.most_return[np.arange(runs) % world.models if world.models > 1 else [0], None]
    share = summaries["total"] / offered
    totals, lengths, moves, information = (summaries[name] for name in ("total", "length", "moves", "information"))
    return Result(
        totals, share, lengths, moves, information, bool(mind and rule), last, trials if record else None, world
    )
