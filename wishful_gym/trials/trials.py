"""Choices in the form that likelihoods take: numbered, in order, and split by participant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from wishful_gym import checks
from wishful_gym.catalog import lookup
from wishful_gym.checks import Floats, Ints
from wishful_gym.fields import Array
from wishful_gym.mdp.model import MDP
from wishful_gym.trials import features, labels
from wishful_gym.trials.reading import NAMES, PER_FILE, Column, Sheet, Source, by_value, canonical
from wishful_gym.worlds.layout import Layout
from wishful_gym.worlds.world import World, world_of
from wishful_gym.wrappers import Env

CHOICE = np.dtype(
    [(name, "i8") for name in ("state", "action", "next_state", "t", "line", "row")]
    + [("reward", "f8"), ("terminated", "?"), ("ends_episode", "?"), ("starts_block", "?")],
    align=True,
)


class StandIn(gym.Env[Any, Any]):
    """The env of a task known only through its trials: it has sizes and rewards, and cannot be stepped."""

    def __init__(self, world: World) -> None:
        self.world, self.action_space = world, gym.spaces.Discrete(world.layout.actions)
        self.observation_space = world.layout.observation_space()


@dataclass(frozen=True)
class Trials:
    env: Env | MDP
    by_subject: dict[str, np.ndarray]
    """Each participant's choices, of type CHOICE. Missed trials are left out."""
    state_names: list[str]
    action_names: list[str]
    columns: dict[str, str]
    """The file's column for each role that has one."""
    missed: int
    shown: Floats
    """The features and the feedback of each choice, by its `row`."""

    def guesses(self, choices: np.ndarray) -> Floats:
        """Return each choice's log-probability for one who picks evenly among the actions on offer."""
        offer = world_of(self.env).layout.feature_entries.get("offered")
        counts = (self.shown[choices["row"]][:, offer] != 0).sum(axis=1) if offer else len(self.action_names)
        return np.asarray(-np.log(np.broadcast_to(counts, len(choices))))

    def __str__(self) -> str:
        count, columns = sum(map(len, self.by_subject.values())), self.columns.items()
        return (
            f"{len(self.by_subject):,} participant(s), {count:,} choices and {self.missed:,} missed trials;"
            f" {len(self.state_names):,} state(s); actions: {', '.join(self.action_names[:10])}."
            f" Columns: {', '.join(name if name.lower() == role else f'{name} as {role}' for role, name in columns)}."
        )


def read_trials(
    source: Source,
    *,
    env: Env | MDP | None = None,
    default_env: str | None = None,
    wanted: Mapping[str, Array] | None = None,
    columns: Mapping[str, Column] | None = None,
    where: Mapping[str, Any] | None = None,
    count_from: int | None = None,
    missing: Sequence[Any] | None = None,
) -> Trials:
    sheet = Sheet(source)
    sheet.select(where or {})
    found = _find_columns(sheet, columns or {})
    env = env if env is not None else _env_named(found.get("world"), default_env)
    world = None if env is None else world_of(env)
    if missing is not None:
        found["action"] = labels.without_missed(found["action"], missing)
    elif world is None:
        labels.refuse_stray_choices(sheet, found["action"], found.get("reward"))
    chosen = found["action"] != ""
    if not chosen.any():
        raise ValueError("there are no choices to fit")
    for role in ("subject", "block", "episode", "state", "next_state"):
        if role in found:
            sheet.refuse((found[role] == "") & (chosen | (role in ("subject", "block"))), f"the {role} is empty")

    rows = _in_order(sheet, found)
    seen = pd.concat([found.get(role, pd.Series("", rows.index))[rows.index] for role in ("state", "next_state")])
    if "state" not in found and world and world.layout.states > 1:
        raise ValueError("no column holds the state, which this world needs: name it with --state")
    states, state_names = labels.numbered(sheet, seen, "state", world.state_names if world else None, count_from)
    rows["action"], action_names = labels.numbered(
        sheet, found["action"][rows.index], "action", world.action_names if world else None, count_from
    )
    rows["state"], given_next = np.split(states if "state" in found else 0 * states, 2)
    if world is None:
        states, actions = rows["state"].to_numpy(), rows["action"].to_numpy()
        rows["action"], action_names = labels.options_within_states(states, actions, action_names)
    if world is None and len(action_names) < 2:
        raise ValueError(f"every choice is {action_names[0]!r}, so the other actions are unknown: give the env")

    def numbers(role: str, otherwise: Any) -> Any:
        return pd.Series(sheet.numbers(found[role], chosen), chosen.index) if role in found else otherwise

    episodes = rows.groupby(["subject", "block", "episode"], sort=False)
    rows["reward"], rows["line"] = numbers("reward", 0.0), rows.index % PER_FILE
    # With no record of where a choice led, each trial stands alone, as in a bandit task.
    rows["terminated"] = numbers("terminated", "next_state" not in found) != 0
    following = episodes["state"].shift(-1).where(lambda it: it >= 0).fillna(rows["state"])
    rows["next_state"] = given_next if "next_state" in found else following
    rows["t"] = episodes.cumcount()
    if world and world.layout.steps and ("t" in found or "trial" in found):
        _set_times(sheet, rows, numbers("t", None), count_from)

    rows = rows[chosen[rows.index]]
    rows["starts_block"] = ~rows.duplicated(["subject", "block"])
    rows["ends_episode"] = ~rows.duplicated(["subject", "block", "episode"], keep="last")
    rows["row"] = np.arange(len(rows))
    choices = np.zeros(len(rows), CHOICE)
    for name in CHOICE.names or ():
        choices[name] = rows[name]
    if env is None:
        layout = Layout((max(1, len(state_names)),), len(action_names), None)
        layout = features.declared_in(sheet, layout, wanted or {})
        env = StandIn(
            World(layout, "the trials alone do not say how the world works; give the env", np.unique(choices["reward"]))
        )
    groups = rows.groupby("subject", sort=False).indices
    return Trials(
        env,
        {str(subject): choices[indices] for subject, indices in groups.items()},
        state_names or ["all trials"],
        action_names,
        {role: str(column.name) for role, column in found.items()},
        int((~chosen).sum()),
        features.read(sheet, world_of(env).layout, rows.index, wanted or {}),
    )


def _find_columns(sheet: Sheet, given: Mapping[str, Column]) -> dict[str, "pd.Series[str]"]:
    for role in given:
        checks.one_of("kind of column", role, NAMES)
    taken = {name for names in given.values() for name in ([names] if isinstance(names, str) else names or ())}
    found = {role: column for role in NAMES if (column := sheet.find(role, given.get(role), taken)) is not None}
    listed = f"The columns, read from the first line that is not a title, are: {', '.join(map(str, sheet.cells))}"
    if "action" not in found:
        raise ValueError(f"no column holds the choices: name it with --action. {listed}")
    if "subject" in found:
        if len(sheet.cells) > 1 and found["subject"].is_unique:
            raise ValueError(f"{found['subject'].name} differs in every row: name the subject with --subject. {listed}")
        return found
    used = {column.name for column in found.values()} | taken
    unused = [column for name, column in sheet.cells.items() if name not in used]
    # Trial numbers that restart would expose pooled people. Where they run on, a column in long stretches may.
    stretches = [it for it in unused if 1 < (it != it.shift()).sum() == it.nunique() <= len(it) / 5]
    if stretches or (unused and "trial" not in found):
        hint = f", or if {stretches[0].name} splits one person's trials, with --block" if stretches else ""
        raise ValueError(f"no column says whose choices these are: name it with --subject{hint}. {listed}")
    return found


def _env_named(column: "pd.Series[str] | None", default: str | None) -> Env | None:
    """Return the world that `play` wrote into the file. A file may name only our own, so it runs no code."""
    named = set() if column is None else {name for name in column.unique() if lookup.is_our_world(name)}
    if len(named) > 1:
        raise ValueError(f"the rows come from {len(named)} different worlds: select one with --where")
    return lookup.make_world(name) if (name := named.pop() if named else default) else None


def _in_order(sheet: Sheet, found: dict[str, "pd.Series[str]"]) -> pd.DataFrame:
    """Return the rows in the order in which each participant met them, refusing any that would pool people."""
    rows = pd.DataFrame({role: found.get(role, "1") for role in ("subject", "block", "episode")}, sheet.cells.index)
    for role in ("block", "episode"):
        rows[role] = by_value(rows[role], canonical)
    pooled = "If these are different people or blocks, add the column that tells them apart to --subject or --block"
    if "trial" in found:
        rows["trial"] = sheet.numbers(found["trial"])
        repeated = rows.duplicated(["subject", "block", "episode", "trial"])
        sheet.refuse(
            repeated,
            f"subject {{}} has this block and trial twice. {pooled}, or select rows with --where",
            rows["subject"],
        )
    else:
        rows["trial"] = rows.index
        returns = (rows["subject"] != rows["subject"].shift()) & rows.duplicated("subject")
        sheet.refuse(
            returns,
            f"subject {{}} comes back after others, and no column numbers the trials. {pooled}",
            rows["subject"],
        )

    def rank(role: str) -> Ints:
        """Numbered blocks and episodes go by their numbers, and named ones by first appearance."""
        numbers = pd.to_numeric(rows[role], errors="coerce")
        first_seen = rows.groupby(["subject", role], sort=False).ngroup()
        return np.asarray(numbers if numbers.notna().all() else first_seen)

    return rows.iloc[
        np.lexsort([rows["trial"].to_numpy(), rank("episode"), rank("block"), pd.factorize(rows["subject"])[0]])
    ].copy()


def _set_times(sheet: Sheet, rows: pd.DataFrame, given: "pd.Series[float] | None", count_from: int | None) -> None:
    """Take each row's time in its episode from its own column, or else from the trial numbers, gaps included."""
    if given is None:
        times = rows["trial"] - rows.groupby(["subject", "block", "episode"])["trial"].transform("min")
    else:
        earliest = given[rows.index[rows["action"] >= 0]].min()
        times = given - (earliest == 1 if count_from is None else count_from)
    sheet.refuse(((times % 1 != 0) | (times < 0)) & (rows["action"] >= 0), "the time is not a whole number from 0")
    rows["t"] = times.clip(upper=checks.MAX_STEPS)
