"""Sizing a study before it is run: simulate participants, and see what fitting gets back."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wishful_gym import checks
from wishful_gym.agents import BasePlanner
from wishful_gym.catalog import lookup
from wishful_gym.fitting.fit import checked_likelihood, describe, fit_models, share_of_wins
from wishful_gym.fitting.models import Agents, Free, Model, models_for, parse_agents, shown_to
from wishful_gym.fitting.search import starting_points
from wishful_gym.mdp.model import MDP
from wishful_gym.output import folders
from wishful_gym.simulation.sampled import simulate
from wishful_gym.storage import PathLike
from wishful_gym.trials.description import Description
from wishful_gym.trials.reading import read
from wishful_gym.worlds.world import world_of
from wishful_gym.wrappers import Env

BANDIT = "Lottery-v0(lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.3), (0, 0.7)]], steps=200)"


@dataclass(frozen=True, repr=False)
class Recovery:
    """The result of `recover`."""

    estimates: pd.DataFrame
    """A row for each simulated participant and parameter: the true value, the fitted one, and any range."""
    confusion: pd.DataFrame
    """For each true agent (row), the share of its participants that each agent (column) fits best by BIC."""

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each parameter. A fit on a plateau counts with the middle of its range, if it has one."""
        rows = []
        for (agent, name), part in self.estimates.groupby(["agent", "parameter"], sort=False):
            true, fitted = part["true"], part["fitted"].fillna((part["low"] + part["high"]) / 2)
            varies = fitted.nunique() > 1 and true[fitted.notna()].nunique() > 1
            rows.append(
                {
                    "agent": agent,
                    "parameter": name,
                    "estimates": fitted.count(),
                    "rank_correlation": true.corr(fitted, "spearman") if varies else np.nan,
                    "median_error": (fitted - true).abs().median(),
                    "on_plateau": part["fitted"].isna().mean(),
                    "within_range": true.between(part["low"], part["high"]).where(part["low"].notna()).mean(),
                }
            )
        return pd.DataFrame(rows)

    def __repr__(self) -> str:
        return f"{self.summary.to_string(index=False)}\n\n{self.confusion}"


def recover(
    agents: Agents,
    env: Env | MDP | str | None = None,
    *,
    participants: int = 50,
    episodes: int = 1,
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
    starts: int = 10,
    seed: int = 0,
    out: PathLike | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Recovery:
    """Simulate participants of each agent, with parameters spread over their ranges, and fit every agent to all.

    `env` is by default 200 plays of a two-armed bandit, or `JobMarket-v0` if a planner is among the agents.
    The other arguments are those of `fit`; `free={name: (low, high)}` narrows a range to what is plausible.
    """
    if env is None:
        env = "JobMarket-v0" if any(issubclass(kind, BasePlanner) for _, kind, _ in parse_agents(agents)) else BANDIT
    truth = lookup.make_world(env) if isinstance(env, str) else env
    models = models_for(agents, fixed or {}, free, world := world_of(truth))
    count = checks.whole("participants", participants, 1) * checks.whole("episodes", episodes, 1) * len(models)
    checks.fits_in_memory(f"the trials of {count:,} episodes", 1000 * count * (world.layout.steps or 1))
    checks.whole("starts", starts, 1, 10_000)
    task = env if isinstance(env, str | MDP) else str(getattr(env.unwrapped.spec, "kwargs", env))
    spec = {"env": task, "agents": describe(models), "participants": participants, "episodes": episodes}
    with (
        nullcontext()
        if out is None
        else folders.claim(out, "recovery", spec | {"starts": starts, "seed": seed}) as folder
    ):
        trials, true = _simulate(models, truth, participants, episodes, checks.whole("seed", seed))
        data = read(trials, Description(), truth, shown_to(model.kind for model in models))
        table = fit_models(data, [checked_likelihood(model, data) for model in models], starts, 0, seed, progress).table
        result = _compare(table, true)
        if folder:
            from wishful_gym.fitting.reports import write_recovery

            write_recovery(result, models, folder)
    return result


def _simulate(
    models: list[Model], env: Env | MDP, participants: int, episodes: int, seed: int
) -> tuple[pd.DataFrame, dict[str, tuple[str, dict[str, float]]]]:
    seeds, frames = np.random.default_rng(seed), []
    true: dict[str, tuple[str, dict[str, float]]] = {}
    for model in models:
        for positions in starting_points(participants, len(model.free), int(seeds.integers(2**63))):
            subject, values = str(len(true)), model.typical_values(positions)
            luck = int(seeds.integers(2**63))
            life = simulate(model.build(env, values), env, runs=1, episodes=episodes, seed=luck, record=True)
            frames.append(life.trials().assign(subject=subject))
            true[subject] = model.label, values
    return pd.concat(frames, ignore_index=True), true


def _compare(table: pd.DataFrame, true: dict[str, tuple[str, dict[str, float]]]) -> Recovery:
    table = table.assign(true_agent=[true[subject][0] for subject in table["subject"]], wins=share_of_wins(table))
    labels = list(table["agent"].unique())
    confusion = table.pivot_table("wins", "true_agent", "agent").loc[labels, labels]
    estimates = [
        [
            row["agent"],
            row["subject"],
            name,
            value,
            row[name],
            *(row.get(f"{name}_{end}", np.nan) for end in ("low", "high")),
        ]
        for row in table[table["agent"] == table["true_agent"]].to_dict("records")
        for name, value in true[row["subject"]][1].items()
    ]
    return Recovery(
        pd.DataFrame(estimates, columns=["agent", "subject", "parameter", "true", "fitted", "low", "high"]), confusion
    )
