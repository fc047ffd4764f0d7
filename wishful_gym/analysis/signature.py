"""Curves by which behaviour is judged, alike for people and agents: a task's signature, and general measures."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from wishful_gym.catalog.worlds import as_world
from wishful_gym.core.checks import Floats
from wishful_gym.core.wrappers import Env
from wishful_gym.simulation.result import Result
from wishful_gym.trials.trials import Trials
from wishful_gym.worlds.pictures import Curves, in_blocks
from wishful_gym.worlds.steps import column_names
from wishful_gym.worlds.world import World, world_of

Behaviour = Trials | Result
VISITS_BACK, MOST_ACTIONS, MOST_FEATURES, BINS = 4, 50, 4, 6


def signature(behaviour: Behaviour | Mapping[str, Behaviour], env: Env | str | None = None) -> pd.DataFrame:
    """Return a task's signature as a table, which `wg.plots.signature` draws.

    Each value is a mean over steps, with a standard error across people, or across simulated runs.

    Args:
        behaviour: trials from `read_trials`, the result of `simulate(record=True)`, or a dict of several by name.
        env: the task whose signature it is. By default, the world of the first of them that has one.
    """
    named = behaviour if isinstance(behaviour, Mapping) else {"": behaviour}
    sources = {name: _as_trials(source) for name, source in named.items()}
    envs = [trials.env for trials in sources.values()] if env is None else [as_world(env)]
    world = next((world for world in map(world_of, envs) if world.has_task), None)
    if world is None:
        raise ValueError("these trials do not say which task they come from: give the env, such as 'TwoStep-v0'")
    return pd.concat([_in_task(name, trials, world) for name, trials in sources.items()], ignore_index=True)


def _as_trials(source: Behaviour) -> Trials:
    if isinstance(source, Result):
        return Trials.from_result(source)
    if not isinstance(source, Trials):
        raise TypeError(f"expected the result of wg.read_trials or of wg.simulate, not a {type(source).__name__}")
    return source


def _in_task(name: str, trials: Trials, world: World) -> pd.DataFrame:
    found, wanted = world_of(trials.env).layout, world.layout
    if (found.states, found.actions) != (wanted.states, wanted.actions):
        raise ValueError(
            f"the trials have {found.states} states and {found.actions} actions, but the task has {wanted.states} and"
            f" {wanted.actions}: say which is which with `states` and `actions`"
        )
    steps = steps_of(trials)
    try:
        return averaged(name, steps, world.task.signature(steps))
    except KeyError as error:
        raise ValueError(f"the signature needs {error.args[0]}, which the trials lack: give it in `features`") from None


def steps_of(trials: Trials) -> pd.DataFrame:
    """Return the table that a signature is computed from. A person's trials in two groups count as two subjects."""
    steps = trials.table()
    subjects = np.array(list(trials.by_subject))[trials.entries]
    starts_episode = np.roll(trials.steps["ends_episode"], 1)
    return steps.assign(subject=subjects, person=steps["subject"], starts_episode=starts_episode)


def averaged(name: str, steps: pd.DataFrame, curves: Curves) -> pd.DataFrame:
    """Return the curves' means. A step may count at several places, as rows with its index."""
    parts = []
    for line, values in curves.lines.items():
        means, errors = _pooled(values.astype(float), curves.x, steps["person"])
        columns = {curves.x_label: means.index, curves.y_label: means, f"{curves.y_label}_se": errors}
        parts.append(pd.DataFrame(columns).assign(line=line, source=name))
    return pd.concat(parts, ignore_index=True)


def _pooled(values: "pd.Series[float]", x: "pd.Series[Any]", person: "pd.Series[str]") -> tuple[Any, Any]:
    """Return the mean of all the steps at each x, and its standard error with each person as one cluster.

    A mean of people's own means would be biased: one who quits a job at once has few steps in it, all of them quits.
    """
    rows = pd.DataFrame({"value": values, "x": x}).join(person).dropna()
    by_person = rows.groupby(["x", person.name])["value"].agg(["sum", "count"])
    totals, people = by_person.groupby(level=0).sum(), by_person.groupby(level=0).size()
    means = totals["sum"] / totals["count"]
    residuals = by_person["sum"] - by_person["count"].mul(means, level=0)
    variances = (residuals**2).groupby(level=0).sum() * people / (people - 1).where(people > 1)
    return means, np.sqrt(variances) / totals["count"]


def general_measures(data: Trials, steps: pd.DataFrame) -> dict[str, Callable[[pd.DataFrame], Curves]]:
    """Return the measures that suit these trials, by title."""
    found: dict[str, Callable[[pd.DataFrame], Curves]] = {"Repeating a choice": repeating}
    if data.has("reward") and len(data.action_names) <= MOST_ACTIONS:
        longest = int(_visits(steps).cumcount().max()) + 1
        found["Learning"] = functools.partial(exploiting, actions=len(data.action_names), longest=longest)
    features = [it for it in world_of(data.env).layout.features if it[0] != "offered"]
    varying = [name for feature in features for name in column_names(*feature) if steps[name].nunique() > 1]
    for name in varying[:MOST_FEATURES]:
        values = np.unique(steps[name])
        points = np.array([part[len(part) // 2] for part in np.array_split(values, min(BINS, len(values)))])
        found[f"Choices by {name}"] = functools.partial(by_feature, name=name, points=points, actions=data.action_names)
    return found


def repeating(steps: pd.DataFrame) -> Curves:
    """Making the choice of a few visits ago again, by whether that trial paid more than the person's mean there."""
    paid = _paid(steps)
    usual = paid.groupby([steps["subject"], steps["state"]]).transform("mean")
    table = steps.assign(win=1.0 * (paid > usual), loss=1.0 * (paid < usual))
    visits, parts = _visits(table), []
    for back in range(1, VISITS_BACK + 1):
        then = visits[["action", "win", "loss", "teaches"]].shift(back)
        counts = steps["is_scored"] & then["action"].notna() & _is_offered(steps, then["action"])
        parts.append(then.assign(back=back, repeats=(steps["action"] == then["action"]).where(counts)))
    past = pd.concat(parts)
    lines = {"": past["repeats"]}
    if (paid != usual).any():
        was_shown = past["teaches"].eq(True)
        lines = {f"after a {it}": past["repeats"].where(was_shown & (past[it] == 1)) for it in ("win", "loss")}
    return Curves("visits to the state since then", past["back"], "share repeating the choice", lines)


def exploiting(steps: pd.DataFrame, actions: int, longest: int) -> Curves:
    """Taking the action whose rewards in this state have had the highest mean so far, where two have been tried."""
    paid = _paid(steps)
    taken = np.equal.outer(steps["action"].to_numpy(), np.arange(actions)) & steps[["teaches"]].to_numpy()
    keys = [steps["starts_block"].cumsum(), steps["state"]]
    tries, totals = (
        pd.DataFrame(it).groupby(keys).cumsum() - it for it in (1.0 * taken, taken * paid.to_numpy()[:, None])
    )
    means = totals / tries.where(tries > 0)
    for action in range(actions):
        means[action] = means[action].where(_is_offered(steps, pd.Series(action, steps.index)))
    own = means.to_numpy()[np.arange(len(steps)), steps["action"]]
    best = means.max(axis=1)
    is_best = (own >= best - 1e-9 * best.abs()).where((best > means.min(axis=1)) & steps["is_scored"])
    visit = _visits(steps).cumcount()
    is_best = is_best.where(visit < longest)
    return Curves("visit to the state", in_blocks(visit, longest), "share on the best action so far", {"": is_best})


def by_feature(steps: pd.DataFrame, name: str, points: Floats, actions: list[str]) -> Curves:
    """Each choice counts at the point that is nearest to its feature."""
    bins = pd.Series(points[np.searchsorted((points[1:] + points[:-1]) / 2, steps[name])], steps.index)
    shown = range(len(actions))[1:] if len(actions) == 2 else range(len(actions))[:MOST_FEATURES]
    lines = {f"choice {actions[action]}": (steps["action"] == action).where(steps["is_scored"]) for action in shown}
    return Curves(name, bins, "share of choices", lines)


def _paid(steps: pd.DataFrame) -> "pd.Series[float]":
    """Return what each step's trial paid, in all its stages."""
    starts_trial = (steps["line"].diff() != 0) | steps["starts_block"]
    return steps["reward"].groupby(starts_trial.cumsum()).transform("sum")


def _visits(steps: pd.DataFrame) -> "pd.api.typing.DataFrameGroupBy":  # type: ignore[type-arg]
    return steps.groupby([steps["starts_block"].cumsum(), steps["state"]])


def _is_offered(steps: pd.DataFrame, actions: "pd.Series[float]") -> "pd.Series[bool]":
    offered = steps.filter(regex=r"^offered_\d+$").to_numpy()
    if not offered.size:
        return pd.Series(True, steps.index)
    return pd.Series(offered[np.arange(len(steps)), actions.fillna(0).astype(int)] != 0, steps.index)
