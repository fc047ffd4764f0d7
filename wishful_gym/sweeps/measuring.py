"""Measuring an agent that is ready: exactly if it can be, or else by simulation."""

from typing import Any

import numpy as np

from wishful_gym.agents import Learner
from wishful_gym.core.checks import Floats
from wishful_gym.core.wrappers import Env
from wishful_gym.mdp.model import MDP
from wishful_gym.output.logs import Log
from wishful_gym.simulation.exact import expected_return, is_plain_searcher, is_table, search_return
from wishful_gym.simulation.result import Result
from wishful_gym.simulation.sampled import simulate
from wishful_gym.sweeps.cells import Cell, Score
from wishful_gym.sweeps.worlds import BuiltWorld

CURVE_POINTS = 200
DEFAULT_RUNS = 1000
NO_ERROR = 0.0, 1


def measure(
    agent: Any, env: Env | MDP, cell: Cell, built: BuiltWorld, repeats: int, log: Log, deterministic: bool = False
) -> tuple[Score, object]:
    """Return an agent's score, exact if it can be, and the agent as it ended up."""
    world = built.world
    is_fixed, exact = is_table(agent), None
    if is_fixed and cell.method == "auto" and world.can_be_revealed:
        exact = _computed_score("exact", np.atleast_1d(expected_return(agent, world)), _cost(agent), cell, built, log)
        if world.has_mdp:
            return exact, agent

    default_runs = world.models if world.models > 1 else DEFAULT_RUNS
    runs = (cell.runs or default_runs) * repeats
    # A table costs as many searches as an episode for each state does, which a large MDP would not repay.
    if is_plain_searcher(agent) and cell.method == "auto" and world.layout.states <= max(runs / 10, 100):
        tables = max(1, runs // world.models) if world.models > 1 else max(10, runs // world.layout.states)
        found = search_return(agent, world, repeats=tables, seed=cell.seed)
        return _computed_score("searched", found.samples, found.cost, cell, built, log), agent
    # The rule of a plain policy is all in `world`, which saves reading a toy-text table again.
    truth = world if is_fixed and world.has_task else env
    result = simulate(agent, truth, runs=runs, episodes=cell.episodes, seed=cell.seed, deterministic=deterministic)
    samples = _samples_of(result)
    if runs > world.models > 1:
        # Runs in one market are not independent, so the market is the sample.
        market = np.arange(runs) % world.models
        samples = {name: np.bincount(market, values) / np.bincount(market) for name, values in samples.items()}
    optimum = built.optimum(runs)  # fewer runs than markets live in the first markets alone
    if log.is_open and not exact:
        log_runs(agent, result, cell.span, optimum, log)
    facts: dict[str, object] = {"method": "sampled", "optimum": optimum, "markets": world.models}
    errors = _known_errors(result) if result.known_spread and world.models == 1 else {}
    if exact:  # A hidden MDP gives the return, but not the other measures, such as the share of what appeared.
        samples["return"], facts["method"], errors["return"] = exact.samples["return"], "exact", NO_ERROR
    return Score(samples, facts | {"cost": _cost(agent), "errors": errors}), result.last_agent


def _computed_score(method: str, returns: Floats, cost: float | None, cell: Cell, built: BuiltWorld, log: Log) -> Score:
    """Return the score of an agent whose episodes were evaluated and not simulated. Its log is a level line."""
    world = built.world
    for step in (0, cell.span or (world.layout.steps or 0) * cell.episodes):
        log.returns(float(returns.mean()), built.optimum(), step)
    facts = {"method": method, "optimum": built.optimum(), "markets": world.models, "cost": cost}
    errors = {"return": NO_ERROR, "share": NO_ERROR} if method == "exact" and world.models == 1 else {}
    return Score({"return": returns, "share": returns / world.most_return}, facts | {"errors": errors})


def _cost(agent: object) -> float | None:
    """Return what a planner computes for a decision. Another agent's attribute of that name may mean anything."""
    is_declared = isinstance(getattr(type(agent), "cost", None), property)
    return float(agent.cost) if is_declared else None  # type: ignore[attr-defined]


def _samples_of(result: Result) -> dict[str, Floats]:
    """Return each measure's value in each run."""
    episodes_with_share = (~np.isnan(result.share)).sum(axis=1)
    samples = {
        "return": result.returns.mean(axis=1),
        "share": np.nansum(result.share, axis=1) / np.where(episodes_with_share, episodes_with_share, np.nan),
        "information": result.information[:, -1].copy(),
        "moving": result.moves.sum(axis=1) / result.lengths.sum(axis=1),
    }
    if result.returns.shape[1] > 1:
        samples["final_return"] = result.returns[:, -1].copy()
    return samples


def _known_errors(result: Result) -> dict[str, tuple[float, float]]:
    """Return the standard errors that `simulate` knows better than the samples do, and what each rests on."""
    _, error, count = result.estimate
    errors = {"return": (error, count)}
    most = float(result.world.most_return[0])
    if not np.isnan(most):
        errors["share"] = (error / most, count)
    return errors


def log_runs(agent: object, result: Result, span: int, optimum: float | None, log: Log) -> None:
    lengths = result.lengths.mean(axis=0)
    if is_table(agent):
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
