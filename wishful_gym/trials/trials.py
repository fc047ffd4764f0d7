"""Choices in the form that likelihoods take: numbered, in order, and split by participant."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wishful_gym.checks import Floats
from wishful_gym.mdp.model import MDP
from wishful_gym.trial import column_names
from wishful_gym.trials.sheet import listed, short
from wishful_gym.worlds.world import World, world_of
from wishful_gym.wrappers import Env

CHOICE = np.dtype(
    [(name, "i8") for name in ("state", "action", "next_state", "t")]
    + [("reward", "f8"), ("line", "i4"), ("row", "i4")]
    + [(name, "?") for name in ("terminated", "ends_episode", "starts_block", "is_scored", "teaches")],
    align=True,
)
MISSED = "missed trials"


@dataclass(frozen=True, repr=False)
class Trials:
    """What `read_trials` understood. Print it to see that in words."""

    env: Env | MDP | World
    """The world that agents are built with."""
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

    @property
    def missed(self) -> int:
        return self.skipped.get(MISSED, 0)

    @property
    def steps(self) -> np.ndarray:
        """Everyone's steps, one participant after another."""
        return np.concatenate(list(self.by_subject.values()))

    @property
    def has_stages(self) -> bool:
        return "action of stage 2" in self.columns

    def has(self, role: str) -> bool:
        return any(name.partition(" ")[0] == role for name in self.columns)

    def guesses(self, choices: np.ndarray) -> Floats:
        """Return each choice's log-probability for one who picks evenly among the actions on offer."""
        offer = world_of(self.env).layout.feature_entries.get("offered")
        counts = (self.shown[choices["row"]][:, offer] != 0).sum(axis=1) if offer else len(self.action_names)
        return np.where(choices["is_scored"], -np.log(counts), 0.0)

    def table(self, first: int | None = None) -> pd.DataFrame:
        """Return the steps as an agent will see them: all, or the `first` few."""
        steps, layout = self.steps[:first], world_of(self.env).layout
        subjects = np.repeat(list(self.by_subject), list(map(len, self.by_subject.values())))
        names = [column for name, shape in layout.features + layout.feedback for column in column_names(name, shape)]
        table = pd.DataFrame({"subject": subjects[:first]})
        for name in ("line", "starts_block", "t", "state", "action", "reward", "is_scored", "teaches"):
            table[name] = steps[name]
        return pd.concat([table, pd.DataFrame(self.shown[steps["row"]], columns=names)], axis=1)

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
        return {
            "People": f"{len(counts):,} ({listed(self.by_subject, 3)})",
            "Choices": choices,
            "Columns": "; ".join(roles),
            "World": self.world_words,
            "Actions": _numbered(self.action_names),
            "States": _numbered(self.state_names),
            "Rewards": f"{steps['reward'].min():g} to {steps['reward'].max():g}" if self.has("reward") else "none",
            "Rows skipped": "; ".join(f"{count:,} {reason}" for reason, count in self.skipped.items()) or "none",
            "Unused columns that vary": listed(self.unused) or "none",
        }

    def __repr__(self) -> str:
        return "\n".join(f"{heading}: {words}" for heading, words in self.summary().items())


def _numbered(names: list[str]) -> str:
    shown = ", ".join(f"{number} is {short(name)!r}" for number, name in enumerate(names[:12]))
    return shown + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
