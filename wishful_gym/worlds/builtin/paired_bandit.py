"""A bandit in which two of the arms are on offer in each trial."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from wishful_gym.compiled.streams import Stream, permute
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.core.fields import constant, feature, feedback, parameter, table
from wishful_gym.worlds.pictures import Curves, Past, Timeline, in_blocks
from wishful_gym.worlds.screens import Screen, as_cards
from wishful_gym.worlds.task import Task

if TYPE_CHECKING:
    import pandas as pd


class PairedBandit(Task):
    """Two arms, drawn evenly from several, are on offer. Each pays 1 with a fixed probability.

    ## Observation
    `Box`: a 1, and then the feature `offered`, which is also in `info["action_mask"]`.

    ## Actions and reward
    Action a pays 1 with probability `odds[a]`. The feedback `paid` shows that too. An arm that is not on offer pays 0
    and shows nothing, and the trial is lost.

    ## Episode end
    Truncated after `steps`.

    ## Arguments
    - `steps`: the number of trials.
    - `odds`: each arm's probability of paying.
    - `full_feedback`: whether `paid` also shows what the other arm on offer would have paid.
    - `shuffle`: deal the odds to the arms anew in each episode, so that no answer can be memorised. A recorded step
      then has each arm's odds in the columns `dealt_0`, `dealt_1` and so on, which no agent sees.
    """

    steps: int = parameter(120, 1, checks.MAX_STEPS, whole=True)
    odds: Sequence[float] = (0.8, 0.6, 0.4, 0.2)
    full_feedback: bool = False
    shuffle: bool = False

    states, reward_values, standard_models = 1, (0.0, 1.0), ("QLearning",)

    chances: Floats = constant()
    offered: Floats = feature("actions")
    paid: Floats = feedback("actions")
    pair: Floats = table(2)  # the arms on offer
    deal: Floats = table("shuffled_arms")
    dealt: Floats = feedback("shuffled_arms", hidden=True)

    def prepare(self) -> None:
        self.chances = checks.floats("odds", self.odds)
        if self.chances.ndim != 1 or not 2 <= len(self.chances) <= 1000 or (abs(self.chances - 0.5) > 0.5).any():
            raise ValueError(f"odds must list from 2 to 1,000 probabilities, not {self.odds!r}")
        self.actions, self.shuffled_arms = len(self.chances), len(self.chances) * self.shuffle
        self.action_names = [f"arm {arm}" for arm in range(self.actions)]

    def begin(self, rng: Stream) -> int:
        permute(self.deal, rng)
        self.offer(rng)
        return 0

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        for arm in range(self.shuffled_arms):
            self.dealt[arm] = self.chances[int(self.deal[arm])]
        for arm in (int(self.pair[0]), int(self.pair[1])):
            odds = self.dealt[arm] if self.shuffle else self.chances[arm]
            pays = rng.random() < odds  # drawn for both, so that all agents meet the same luck
            self.paid[arm] = pays if (arm == action) | self.full_feedback else math.nan
        self.offer(rng)
        return 0, self.paid[action], False

    def unoffered(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        self.offer(rng)
        return 0, 0.0, False

    def offer(self, rng: Stream) -> None:
        first, other = rng.integers(self.actions), rng.integers(self.actions - 1)
        second = other + (other >= first)
        self.pair[0], self.pair[1] = min(first, second), max(first, second)
        for arm in range(self.actions):
            self.offered[arm] = (arm == first) | (arm == second)

    def oracle_reward(self) -> float:
        return float(np.mean([max(pair) for pair in combinations(self.chances, 2)]))

    def signature(self, steps: "pd.DataFrame") -> Curves:
        """Choosing the better arm on offer. Unless they are dealt, arms rank by their mean reward in these trials."""
        worth = steps.groupby("action")["reward"].mean().reindex(range(self.actions), fill_value=-np.inf).to_numpy()
        if self.shuffle:  # a trial that was lost records no deal, but its choice is wrong by any
            worth = steps[[f"dealt_{arm}" for arm in range(self.actions)]].fillna(0).to_numpy()
        offered = steps[[f"offered_{arm}" for arm in range(self.actions)]].to_numpy() != 0
        is_best = steps["action"] == np.where(offered, worth, -np.inf).argmax(axis=1)
        return Curves("trial", in_blocks(steps["t"], self.steps), "share on the better arm", {"": is_best})

    def draw(self, past: Past) -> Timeline:
        shown = [f"arm {arm} paid {paid:g}" for arm, paid in enumerate(self.paid) if not np.isnan(paid)]
        offered = np.flatnonzero(self.offered).tolist()
        legend = {"filled": "paid", "hollow": "did not pay", "prize": "on offer"}
        captions = [f"Last trial: {', '.join(shown) or 'nothing was shown'}"]
        return replace(super().draw(past), prizes=offered, legend=legend, captions=captions)

    def instructions(self) -> str:
        return (
            "Each card has its own hidden chance of winning a point. Two are on offer at a time. Find the better ones."
        )

    def screen(self, past: Past) -> Screen:
        screen = as_cards(super().screen(past), "Card")
        if not (self.full_feedback and past.latest):
            return screen
        other = "a point" if np.nansum(self.paid) > past.latest[-1].reward else "nothing"
        return replace(screen, outcome=f"{screen.outcome}. The other card would have won {other}")
