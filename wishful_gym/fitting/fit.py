"""Maximum likelihood for each participant, and the comparison of models."""

import hashlib
import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from wishful_gym import checks, compiled
from wishful_gym.agents import BasePlanner, Learner
from wishful_gym.checks import Floats
from wishful_gym.fitting import search
from wishful_gym.fitting.compiled_likelihood import likelihood_of
from wishful_gym.fitting.likelihoods import Likelihood, log_likelihoods
from wishful_gym.fitting.models import Agents, Free, Model, models_for, parse_agents, shown_to
from wishful_gym.mdp.model import MDP
from wishful_gym.output import folders
from wishful_gym.output.messages import say
from wishful_gym.simulation.exact import can_be_scored_exactly
from wishful_gym.storage import PathLike
from wishful_gym.trials.description import Description, described
from wishful_gym.trials.reading import read
from wishful_gym.trials.sheet import Source
from wishful_gym.trials.trials import Trials
from wishful_gym.worlds.world import world_of
from wishful_gym.wrappers import Env

SCORES = ["log_likelihood", "aic", "bic", "held_out_log_likelihood"]


@dataclass(frozen=True, repr=False)
class Fit:
    """The result of `fit`."""

    table: pd.DataFrame
    """A row for each subject and agent: scores, estimates and flags."""
    data: Trials
    """The choices as they were read. Printing it shows the counts, and which column had which role."""
    probabilities: dict[str, Floats]
    """For each agent, its probability of each action before each choice."""

    @property
    def group(self) -> pd.DataFrame:
        """A row for each agent and for chance: scores summed over participants, the best BIC first."""
        one = self.table.drop_duplicates("subject")
        chance = one.assign(agent="chance", parameters=0, log_likelihood=one["chance_log_likelihood"])
        chance = _with_criteria(chance).assign(held_out_log_likelihood=one["held_out_chance_log_likelihood"])
        rows = pd.concat([self.table, chance])
        by_agent = rows.groupby("agent", sort=False)
        summed = by_agent[SCORES].sum(min_count=1)
        return (
            summed.assign(
                parameters=by_agent["parameters"].first(),
                mean_log_likelihood=by_agent["log_likelihood"].mean(),
                mean_bic=by_agent["bic"].mean(),
                best_for=share_of_wins(rows).groupby(rows["agent"].to_numpy()).sum(),
            )
            .sort_values("bic")
            .reset_index()
        )

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each agent and scored trial, with its line in the file and its log-likelihood."""
        people = self.data.by_subject
        choices = self.data.steps
        shared = {
            "subject": np.repeat(list(people), list(map(len, people.values()))),
            "line": choices["line"],
            "state": np.array(self.data.state_names)[choices["state"]],
            "action": np.array(self.data.action_names)[choices["action"]],
        }
        parts = [
            pd.DataFrame({"agent": agent, **shared, "log_likelihood": log_likelihoods(rows, choices)})
            for agent, rows in self.probabilities.items()
        ]
        return pd.concat([part[choices["is_scored"]] for part in parts], ignore_index=True)

    def __repr__(self) -> str:
        return f"{self.data}\n{self.group.to_string(index=False)}"


def fit(
    trials: Source,
    agents: Agents,
    *,
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
    env: Env | MDP | str | None = None,
    task: PathLike | None = None,
    starts: int = 10,
    held_out: float = 0.3,
    seed: int = 0,
    out: PathLike | None = None,
    progress: Callable[[float], None] = lambda _: None,
    show: Callable[[Trials], object] = say,
    **description: Any,
) -> Fit:
    """Fit each agent to each participant's choices by maximum likelihood.

    Args:
        trials: a file, a folder, a list of them, or a DataFrame, with a row for each trial.
        agents: classes, names, or calls such as "QLearning(negative_learning_rate=free)".
        fixed: values for parameters, in every agent that has them.
        free: further parameters to estimate, as names or as {name: (low, high)}.
        env: the world that was played. A planner needs one, and takes `JobMarket-v0` by default.
        task: a TOML file that says what the trials mean.
        starts: how many points the optimiser starts from.
        held_out: the last part of each participant's choices, which a second fit must predict. 0 skips that.
        out: a folder for the tables and a report page.
        show: what is given the trials as they were understood, before any fitting. By default they are printed.
        description: what the trials mean, in the keywords of `read_trials`.
    """
    data = trials_for(agents, trials, described(task, description), env)
    show(data)
    models = models_for(agents, fixed or {}, free, world_of(data.env))
    options = (
        checks.whole("starts", starts, 1, 10_000),
        checks.number("held_out", held_out, 0, 0.9),
        checks.whole("seed", seed),
    )
    likelihoods = [checked_likelihood(model, data) for model in models]
    with nullcontext() if out is None else folders.claim(out, "fit", _spec(data, models, *options)) as folder:
        result = fit_models(data, likelihoods, *options, progress)
        if folder:
            from wishful_gym.fitting.reports import write_fit

            write_fit(result, folder)
    return result


def trials_for(agents: Agents | None, source: Source, description: Description, env: Env | MDP | str | None) -> Trials:
    """Read the trials with the features that these agents want, and with a world if one of them plans."""
    kinds = [kind for _, kind, _ in parse_agents(agents)] if agents is not None else []
    plans = any(issubclass(kind, BasePlanner) for kind in kinds)
    return read(source, description, env, shown_to(kinds), "JobMarket-v0" if plans else None)


def checked_likelihood(model: Model, data: Trials) -> Likelihood:
    if issubclass(model.kind, Learner) and model.kind.update is not Learner.update and not data.has("reward"):
        raise ValueError(f"{model.label} learns from rewards, and no column holds them: name it with --reward")
    example = model.build(data.env, model.values(np.full(len(model.free), 0.5)))
    if getattr(example, "needs_next_state", False) and not (data.has("next_state") or data.has_stages):
        raise ValueError(f"{model.label} needs a column `next_state`: without one, each trial stands alone")
    if world_of(data.env).models > 1:
        raise ValueError("choices are made in one world, not in a batch of MDPs")
    return likelihood_of(model, data)


def fit_models(
    data: Trials,
    likelihoods: list[Likelihood],
    starts: int,
    held_out: float,
    seed: int,
    progress: Callable[[float], None],
) -> Fit:
    people = list(data.by_subject.values())
    splits = [_first_held_out(choices, held_out) for choices in people]
    early = [choices[:split] for choices, split in zip(people, splits, strict=True)] if held_out else []
    rows = []
    probabilities: dict[str, Floats] = {}

    def report(part: float) -> None:
        progress((len(probabilities) + part) / len(likelihoods))

    for likelihood in likelihoods:
        model, held, predicted = likelihood.model, likelihood.model.held, []
        found = _search(likelihood, data, people + early, starts, seed, report)
        for who, (subject, choices) in enumerate(data.by_subject.items()):
            predicted.append(likelihood.probabilities(found[who].values, choices))
            logs, later = log_likelihoods(predicted[-1], choices), math.nan
            split = splits[who]
            if count := int(choices["is_scored"][split:].sum()):
                forecast = likelihood.probabilities(found[len(people) + who].values, choices)
                later = log_likelihoods(forecast, choices)[split:].sum()
            scores = {
                "trials": int(choices["is_scored"].sum()),
                "parameters": len(model.free),
                "log_likelihood": logs.sum(),
                "aic": math.nan,
                "bic": math.nan,
                "chance_log_likelihood": data.guesses(choices).sum(),
                "held_out_trials": count,
                "held_out_log_likelihood": later,
                "held_out_chance_log_likelihood": data.guesses(choices)[split:].sum() if count else math.nan,
                "impossible_choices": int(np.isinf(logs).sum()),
            }
            rows.append({"subject": subject, "agent": model.label, **scores, **held, **found[who].columns})
        probabilities[model.label] = np.concatenate(predicted)
    table = _with_criteria(pd.DataFrame(rows))
    flags = [name for name in ("at_bound", "on_plateau", "indistinguishable") if name in table]
    return Fit(pd.concat([table.drop(columns=flags), table[flags].fillna("")], axis=1), data, probabilities)


def _first_held_out(choices: np.ndarray, share: float) -> int:
    """Return where the last `share` of the scored choices begins. At least one comes before it."""
    scored = np.flatnonzero(choices["is_scored"])
    count = min(round(share * len(scored)), len(scored) - 1)
    return int(scored[-count]) if count else len(choices)


def share_of_wins(rows: pd.DataFrame) -> "pd.Series[float]":
    """Return 1 for the row with a subject's lowest BIC and 0 for the others, shared out where they tie."""
    rows = rows.reset_index(drop=True)
    is_best = rows["bic"] <= rows.groupby("subject")["bic"].transform("min") + search.SAME
    return is_best / is_best.groupby(rows["subject"]).transform("sum")


def _search(
    likelihood: Likelihood,
    data: Trials,
    people: list[np.ndarray],
    starts: int,
    seed: int,
    progress: Callable[[float], None],
) -> list[search.Found]:
    model = likelihood.model
    if can_be_scored_exactly(model.build(likelihood.env, model.values(np.full(len(model.free), 0.5)))):
        return search.on_grid(likelihood, people)
    if whole := next((name for name, span in model.free.items() if span.whole), None):
        values, by_value = search.whole_values(model.free[whole]), []
        for value in values:
            held = likelihood_of(model.holding(whole, value), data)
            found_here = _search(held, data, people, starts, seed, lambda _: None)
            by_value.append([(held.loss(it.values, own), it) for it, own in zip(found_here, people, strict=True)])
            progress(len(by_value) / len(values))
        return [search.best_value(whole, values, results) for results in zip(*by_value, strict=True)]
    found, stop = {}, np.zeros(1)

    def work(first: int, last: int) -> None:
        for who in range(first, last):
            found[who] = search.by_gradient(likelihood, people[who], starts, seed, stop)
            progress(len(found) / len(people))

    # The optimiser's tiny solves wake BLAS's threads, whose spinning would take the other cores.
    with threadpool_limits(1, "blas"):
        # Our own threads pay only where the compiled likelihood, and not the optimiser's Python, takes the time.
        if likelihood.is_compiled and np.mean(list(map(len, people))) > 500:
            compiled.in_parallel(work, len(people), cost=1e7, stop=stop)
        else:
            work(0, len(people))
    return [found[who] for who in range(len(people))]


def _with_criteria(table: pd.DataFrame) -> pd.DataFrame:
    deviance = -2 * table["log_likelihood"]
    return table.assign(
        aic=deviance + 2 * table["parameters"], bic=deviance + table["parameters"] * np.log(table["trials"])
    )


def describe(models: list[Model]) -> dict[str, Any]:
    return {
        model.label: {"fixed": model.fixed, "free": {name: asdict(span) for name, span in model.free.items()}}
        for model in models
    }


def _spec(data: Trials, models: list[Model], starts: int, held_out: float, seed: int) -> dict[str, Any]:
    digest, world = hashlib.sha256(), world_of(data.env)
    for subject, choices in data.by_subject.items():
        digest.update(subject.encode() + b"".join(choices[name].tobytes() for name in choices.dtype.names or ()))
    digest.update(data.shown.tobytes())
    digest.update(folders.to_json(world.mdp).encode() if world.has_mdp else b"")
    return {
        "data": str(data),
        "digest": digest.hexdigest(),
        "agents": describe(models),
        "starts": starts,
        "held_out": held_out,
        "seed": seed,
    }
