"""Sizing a study before it is run: simulate participants, and see what fitting gets back."""

import functools
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wishful_gym.agents import BasePlanner, UniformRandom
from wishful_gym.catalog.loading import one_call
from wishful_gym.catalog.worlds import as_world
from wishful_gym.core import checks
from wishful_gym.core.flags import naming_keywords
from wishful_gym.core.storage import PathLike
from wishful_gym.core.wrappers import Env
from wishful_gym.fitting import estimating
from wishful_gym.fitting.bayes.effects import effects_in, effects_table
from wishful_gym.fitting.bayes.evidence import Settings
from wishful_gym.fitting.checking import comparison
from wishful_gym.fitting.checking.simulating import simulate_subjects
from wishful_gym.fitting.estimates import Estimates
from wishful_gym.fitting.likelihood.models import Agents, Free, Model, models_for, parse_agents
from wishful_gym.fitting.likelihood.ranges import spread_points
from wishful_gym.mdp.model import MDP
from wishful_gym.output import folders
from wishful_gym.output.messages import Progress, now_and_then
from wishful_gym.simulation.sampled import simulate
from wishful_gym.trials.trials import Trials
from wishful_gym.worlds.world import world_of

BANDIT = "Lottery-v0(lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.3), (0, 0.7)]], steps=200)"


@dataclass(frozen=True, repr=False)
class Recovery:
    """The result of `recover`."""

    estimates: pd.DataFrame
    """A row for each simulated participant and parameter: the true value, the fitted one, and its interval."""
    confusion: pd.DataFrame
    """For each true agent (row), the share of its participants that each agent (column) has most evidence for."""
    effects: pd.DataFrame
    """A row for each effect of a fit that is recovered: the true one, and the one that was found again."""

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
        tables = [table.to_string(index=False) for table in (self.summary, self.effects) if len(table.columns)]
        return "\n\n".join([*tables, str(self.confusion)])


class Simulated(NamedTuple):
    """The trials of one agent's simulated participants, and their true parameters."""

    data: Trials
    true: list[dict[str, float]]
    effects: tuple[float, ...] = ()


@one_call()
@naming_keywords()
def recover(
    agents: Agents,
    env: Env | MDP | str | None = None,
    *,
    participants: int = 50,
    episodes: int = 1,
    method: str = "maximum_likelihood",
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
    starts: int = 10,
    seed: int = 0,
    out: PathLike | None = None,
    fresh: bool = False,
    progress: Progress | None = None,
) -> Recovery:
    """Simulate participants of each agent, with parameters spread over their usual values, and fit every agent to all.

    `env` is by default 200 plays of a two-armed bandit, or `JobMarket-v0` if a planner is among the agents.
    The other arguments are those of `fit`; `free={name: (low, high)}` narrows a range to what is plausible.
    """
    parsed = parse_agents(agents)
    if env is None:
        env = "JobMarket-v0" if any(issubclass(kind, BasePlanner) for _, kind, _ in parsed) else BANDIT
    truth = as_world(env)
    world = world_of(truth)
    random_play = simulate(UniformRandom(truth), truth, runs=1, record=True)  # which shows the rewards' size
    models = models_for(parsed, fixed or {}, free, Trials.from_result(random_play, env=truth))
    count = checks.whole("participants", participants, 1) * checks.whole("episodes", episodes, 1) * len(models)
    checks.fits_in_memory(f"the trials of {count:,} episodes", 1000 * count * (world.layout.steps or 1))
    settings = estimating.settings_for(models, method, starts, 0.0, seed, {}, Settings.most_draws)
    task = env if isinstance(env, str | type | MDP) else str(getattr(env.unwrapped.spec, "kwargs", env))
    spec = {"env": task, "agents": estimating.spec_of(models), "participants": participants, "episodes": episodes}
    spec |= {"starts": starts, "seed": seed} | ({"method": method} if method == "hierarchical" else {})
    rng = np.random.default_rng(seed)

    def simulate_model(number: int) -> Simulated:
        model = models[number]
        points = spread_points(participants, len(model.free), int(rng.integers(2**63)))
        true = [model.plausible().values(positions) for positions in points]
        run = functools.partial(simulate, env=truth, runs=1, episodes=episodes, record=True)
        runs = [run(model.build(truth, values), seed=int(rng.integers(2**63))) for values in true]
        return Simulated(Trials.from_result(*runs, env=truth, first_subject=number * participants), true)

    return _recovered(models, simulate_model, settings, spec, out, fresh, progress or now_and_then("Recovering"))


@naming_keywords()
def of_fits(
    fits: list[Estimates], settings: Settings, seed: int, out: PathLike | None, fresh: bool, progress: Progress
) -> Recovery:
    """Recover on the participants' own tasks, from the parameters that were fitted to them."""
    models, rng = [fit.likelihood.model for fit in fits], np.random.default_rng(checks.whole("seed", seed))
    settings = replace(settings, held_out=0.0, seed=seed)
    spec = {"data": str(fits[0].likelihood.data), "agents": estimating.spec_of(models), **asdict(settings)}

    def simulate_model(number: int) -> Simulated:
        fit, drawn = fits[number], fits[number].draw(rng)
        effects = [draws[drawn.chain_and_draw] for (_, draws), _ in effects_in(fit.posterior)] if fit.posterior else []
        return Simulated(simulate_subjects(fit.likelihood, drawn, rng), drawn.values, tuple(effects))

    return _recovered(models, simulate_model, settings, spec, out, fresh, progress)


def _recovered(
    models: list[Model],
    simulate_model: Callable[[int], Simulated],
    settings: Settings,
    spec: Mapping[str, object],
    out: PathLike | None,
    fresh: bool,
    progress: Progress,
) -> Recovery:
    rows: list[list[object]] = []
    wins: dict[str, pd.Series[float]] = {}
    effects = [pd.DataFrame()]
    with nullcontext() if out is None else folders.reserve(out, "recovery", spec, fresh) as folder:
        for number, model in enumerate(models):
            study = simulate_model(number)
            prepared = estimating.prepare(study.data, models, settings)
            fit = estimating.estimate(prepared[number], lambda done: progress((len(wins) + done) / len(models)))
            estimating.warn([] if fit.has_converged else fit.warnings[:1])
            scores = {it.likelihood.model.label: it.log_evidence if len(models) > 1 else [0.0] for it in prepared}
            wins[model.label] = comparison.share_of_wins(pd.DataFrame(scores)).mean()
            if fit.posterior and model.effects:
                effects.append(effects_table(fit.posterior).loc[:, :"high"].assign(true=study.effects))
            for subject, true, (_, columns) in zip(study.data.by_subject, study.true, fit.found, strict=True):
                for name, value in true.items():
                    fitted = [columns[name + end] for end in ("", "_low", "_high")]
                    rows.append([model.label, subject, name, value, *fitted])
        estimates = pd.DataFrame(rows, columns=["agent", "subject", "parameter", "true", "fitted", "low", "high"])
        confusion = pd.DataFrame(wins).T.rename_axis(index="true_agent", columns="agent")
        result = Recovery(estimates, confusion, pd.concat(effects, ignore_index=True))
        if folder:
            from wishful_gym.fitting.report.recovery_page import write_recovery

            folder.write(functools.partial(write_recovery, result, models))
    progress(1.0)
    return result
