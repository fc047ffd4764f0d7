"""Choices in the form that likelihoods take: numbered, in order, and split by participant."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from wishful_gym.core.checks import Floats, Ints
from wishful_gym.core.flags import for_caller
from wishful_gym.core.wrappers import Env
from wishful_gym.envs.single import TaskEnv
from wishful_gym.mdp.model import MDP
from wishful_gym.simulation.result import Result
from wishful_gym.trials.io.sheet import listed, short
from wishful_gym.trials.io.spelling import natural
from wishful_gym.worlds.layout import Layout
from wishful_gym.worlds.steps import RECORDED, STEP, flattened, step_table, world_call
from wishful_gym.worlds.world import World, world_of

MISSED = "missed trials"
Played = Env | MDP | World


class InferredEnv(gym.Env[Any, Any]):
    """The env of a task known only through its trials: it has sizes and rewards, and cannot be stepped."""

    def __init__(self, layout: Layout, steps: np.ndarray) -> None:
        rewards = np.unique(steps["reward"][steps["teaches"]])
        reason = "the trials alone do not say how the world works; give the env"
        self.world = World(layout, reason, rewards if len(rewards) else np.zeros(1))
        self.action_space, self.observation_space = gym.spaces.Discrete(layout.actions), layout.observation_space()


@dataclass(frozen=True, repr=False)
class Trials:
    """What `read_trials` understood. Print it to see that in words."""

    envs: tuple[Played, ...]
    """The worlds that agents are built with. A step's `world` says which."""
    by_subject: dict[str, np.ndarray]
    """Each participant's steps, in order, as a record array. Missed trials are left out."""
    state_names: list[str]
    action_names: list[str]
    shown: Floats
    """The features and the feedback of each step, by its `row`."""
    columns: dict[str, str]
    """The column or the expression for each role that has one."""
    skipped: dict[str, int]
    """How many rows were skipped, for each reason."""
    unused: list[str]
    """The columns that vary, and that nothing reads."""
    world_words: str
    endings_are_open: bool = False
    """Whether there are episodes, and nothing says which steps terminate."""
    grouped: dict[str, tuple[str, str]] = field(default_factory=dict)
    """If there are groups, the person and the group behind each entry of `by_subject`."""
    declared: frozenset[str] = frozenset()
    """The keywords that the user gave. A world gives `actions` and `states` too."""
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The columns that effects depend on, by `row`."""
    for_agents: Callable[..., "Trials"] | None = field(default=None, init=False)
    """Reads the same cells again with what agents want of them. A changed copy of the trials does not keep it."""

    @classmethod
    def from_result(cls, *results: Result, env: Played | None = None, first_subject: int = 0) -> "Trials":
        """Return the steps of simulations in one world, with each run as a subject.

        `env` is what agents are built with, if that should be the very env that was simulated.
        """
        world, parts, runs = results[0].world, [], first_subject
        for result in results:
            steps, shown, run = flattened(result._kept_steps(), result.lengths, world.layout)
            parts.append((steps, shown, runs + run))
            runs += len(result.lengths)
        return cls.from_steps(world, parts, [] if env is None else [env])

    @classmethod
    def from_steps(
        cls, world: World, parts: list[tuple[np.ndarray, Floats, Ints]], envs: Sequence[Played] = ()
    ) -> "Trials":
        """Return simulated steps, in parts as `flattened` gives them, whose subjects count up by one."""
        steps, shown, subjects = map(np.concatenate, zip(*parts, strict=True))
        steps["line"] = steps["row"] = np.arange(len(steps))
        if offer := world.layout.feature_entries.get("offered"):  # a model that knows no masks may take what is not
            steps["is_scored"] = shown[steps["row"], offer.start + steps["action"]] != 0
        if not envs and world.models == 1:
            envs = [TaskEnv(world) if world.has_task else InferredEnv(world.layout, steps)]
        each = np.split(steps, 1 + np.flatnonzero(np.diff(subjects)))
        return cls(
            envs=tuple(envs or [world]),
            by_subject={str(subject): own for subject, own in enumerate(each, int(subjects[0]))},
            state_names=world.state_names,
            action_names=world.action_names,
            shown=shown,
            columns={role: role for role in ("subject", "episode", "t", *RECORDED)},
            skipped={},
            unused=[],
            world_words=f"{world_call(world)}, as simulated",
            declared=frozenset({"actions", "states"}),
        )

    @property
    def groups(self) -> list[str]:
        return sorted({group for _, group in self.grouped.values()}, key=natural)

    @property
    def env(self) -> Played:
        """The first world. Any others have the same states, actions and features."""
        return self.envs[0]

    @property
    def worlds(self) -> list[World]:
        """Each world that occurs."""
        return [world_of(self.envs[index]) for index in pd.unique(self.steps["world"])]

    def first_env(self, subject: int = 0) -> Played:
        """Return the world in which an entry of `by_subject` begins."""
        return self.envs[int(next(itertools.islice(self.by_subject.values(), subject, None))["world"][0])]

    def subjects(self, each_step: bool = False) -> pd.DataFrame:
        """Return the `subject`, and any `group`, of each entry of `by_subject` or of each step."""
        if self.grouped:
            table = pd.DataFrame([self.grouped[name] for name in self.by_subject], columns=["subject", "group"])
        else:
            table = pd.DataFrame({"subject": list(self.by_subject)})
        return table.iloc[self.entries].reset_index(drop=True) if each_step else table

    def with_own_rewards(self) -> "Trials":
        """Return the trials with nobody's world learnt from another person's rewards."""
        envs, by_subject, numbers = list(self.envs), dict(self.by_subject), dict[tuple[int, bytes], int]()
        for name, choices in self.by_subject.items():
            if not isinstance(envs[choices["world"][0]], InferredEnv):
                continue
            by_subject[name], rewards = choices.copy(), np.unique(choices["reward"][choices["teaches"]]).tobytes()
            for world in set(choices["world"].tolist()):
                if numbers.setdefault((world, rewards), len(envs)) == len(envs):
                    envs.append(InferredEnv(world_of(envs[world]).layout, choices))
                by_subject[name]["world"][choices["world"] == world] = numbers[world, rewards]
        return replace(self, envs=tuple(envs), by_subject=by_subject)

    @property
    def missed(self) -> int:
        return self.skipped.get(MISSED, 0)

    @property
    def steps(self) -> np.ndarray:
        """Everyone's steps, one participant after another."""
        return np.concatenate(list(self.by_subject.values()), dtype=STEP)

    @property
    def has_stages(self) -> bool:
        return "action of stage 2" in self.columns

    @property
    def has_next_states(self) -> bool:
        return self.has("next_state") or self.has_stages

    def has(self, role: str) -> bool:
        return any(name.partition(" ")[0] == role for name in self.columns)

    def guesses(self, choices: np.ndarray) -> Floats:
        """Return each choice's log-probability for one who picks evenly among the actions on offer."""
        offer = world_of(self.env).layout.feature_entries.get("offered")
        counts = (self.shown[choices["row"]][:, offer] != 0).sum(axis=1) if offer else len(self.action_names)
        return np.where(choices["is_scored"], -np.log(counts), 0.0)

    def table(self, first: int | None = None) -> pd.DataFrame:
        """Return the steps as an agent will see them: all, or the `first` few."""
        columns = ["line", "starts_block", "t", "state", "action", "reward", "terminated", "is_scored", "teaches"]
        return self._table(columns, first=first)

    def as_trial_file(self) -> pd.DataFrame:
        """Return the steps as a table that `fit` reads, with states and actions by name."""
        columns = ["block", "episode", "trial", "t", *RECORDED, "is_scored", "teaches"]
        table = self._table(columns, (self.state_names, self.action_names))
        if any(calls := [world_call(world) if world.has_task else "" for world in map(world_of, self.envs)]):
            table["world"] = pd.Series(calls).take(self.steps["world"]).to_numpy()
        covariates = self.covariates.reindex(self.steps["row"]).reset_index(drop=True)
        return table.join(covariates.rename(columns={it: f"{it}_covariate" for it in [*table, "agent", "run"]}))

    @property
    def entries(self) -> Ints:
        """The entry of `by_subject` that each step belongs to."""
        return np.repeat(np.arange(len(self.by_subject)), list(map(len, self.by_subject.values())))

    def _table(
        self, columns: list[str], names: tuple[list[str], list[str]] | None = None, first: int | None = None
    ) -> pd.DataFrame:
        layout = world_of(self.env).layout
        table = step_table(self.steps[:first], self.shown, layout, self.entries[:first], columns, names)
        return pd.concat([self.subjects(each_step=True).iloc[:first], table], axis=1)

    def summary(self) -> dict[str, str]:
        """Return what was understood, in words, under a heading each."""
        steps = self.steps
        counts = [int(choices["is_scored"].sum()) for choices in self.by_subject.values()]
        each = f"{min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else "")
        choices = f"{sum(counts):,} ({each} each) in {steps['starts_block'].sum():,} block(s)"
        if unscored := len(steps) - sum(counts):
            choices += f"; {unscored:,} more teach but are not scored"
        if untaught := len(steps) - steps["teaches"].sum():
            choices += f"; {untaught:,} teach nothing"
        roles = [f"{role} = {short(text) if role != 'offered' else text}" for role, text in self.columns.items()]
        people = self.subjects()["subject"].unique()
        return {
            "People": f"{len(people):,} ({listed(people, 3)})",
            **({"Groups": self._groups_in_words()} if self.grouped else {}),
            "Choices": choices,
            "Columns": "; ".join(roles),
            **(
                {"Covariates": "; ".join(map(self._covariate_in_words, self.covariates))}
                if self.covariates.size
                else {}
            ),
            "World": self.world_words,
            "Actions": _numbered(self.action_names),
            "States": _numbered(self.state_names),
            "Rewards": f"{steps['reward'].min():g} to {steps['reward'].max():g}" if self.has("reward") else "none",
            "Rows skipped": "; ".join(f"{count:,} {reason}" for reason, count in self.skipped.items()) or "none",
            "Unused columns that vary": listed(self.unused) or "none",
        }

    def _covariate_in_words(self, name: Any) -> str:
        values = self.covariates[name].iloc[self.steps["row"]]
        within = (values.groupby(self.subjects(each_step=True)["subject"].to_numpy()).nunique() > 1).sum()
        kind = (
            f"{values.min():g} to {values.max():g}" if values.dtype == float else f"levels {listed(values.unique(), 5)}"
        )
        return f"{short(name)} ({kind}" + (f"; varies within {within:,} people)" if within else ")")

    def _groups_in_words(self) -> str:
        sizes = Counter(group for _, group in self.grouped.values())
        words = ", ".join(f"{short(group)} ({sizes[group]:,} people)" for group in self.groups)
        repeated = sum(count > 1 for count in Counter(person for person, _ in self.grouped.values()).values())
        if not repeated:
            return words
        advice = for_caller("If those are different people, give the group's column to --subject too")
        return f"{words}. {repeated:,} people are in several, and learn each apart. {advice}"

    def __repr__(self) -> str:
        return "\n".join(f"{heading}: {words}" for heading, words in self.summary().items())


def _numbered(names: list[str]) -> str:
    shown = ", ".join(f"{number} is {short(name)!r}" for number, name in enumerate(names[:12]))
    return shown + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
