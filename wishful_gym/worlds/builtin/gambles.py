"""Choices between described lotteries, by default the mixed gambles of Tom, Fox, Trepel & Poldrack (2007)."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from wishful_gym.compiled import Stream
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.core.fields import constant, feature, option, parameter
from wishful_gym.worlds.pictures import Curves, Past, Timeline
from wishful_gym.worlds.screens import Option, Screen, dollars, points, won
from wishful_gym.worlds.task import Task

if TYPE_CHECKING:
    import pandas as pd

HIGH, LOW, CHANCE = range(3)
EVEN_BETS = [[(0, 0, 1), (gain, -loss, 0.5)] for gain in range(10, 41, 2) for loss in range(5, 21)]


class Gambles(Task):
    """Each trial describes a lottery for each action. There is nothing to learn, only risk to weigh.

    ## Observation
    `Box`: a 1, and then the features `high`, `low` and `chance`, each with a number for each action.

    ## Actions and reward
    Action a pays `high[a]` with probability `chance[a]`, and else `low[a]`.

    ## Episode end
    Truncated after `steps`.

    ## Arguments
    - `steps`: the number of choices.
    - `problems`: each a list of (high, low, chance), one for each action. They are drawn evenly, with replacement.
      By default action 0 is a sure 0, and action 1 an even bet to win 10, 12 ... 40 or to lose 5, 6 ... 20.
    - `reward_unit`: "dollars", or "top_prize", which divides all amounts by the largest and suits deep RL.
    """

    steps: int = parameter(256, 1, checks.MAX_STEPS, whole=True)
    problems: ArrayLike | None = None
    reward_unit: str = option("dollars", "top_prize")

    states, standard_models = 1, ("ProspectTheory", "SampledUtility")

    listed: Floats = constant()
    high: Floats = feature("actions", low="least", high="most")
    low: Floats = feature("actions", low="least", high="most")
    chance: Floats = feature("actions", low=0, high=1)

    def prepare(self) -> None:
        listed = np.array(checks.floats("problems", EVEN_BETS if self.problems is None else self.problems))
        if listed.ndim != 3 or listed.shape[2] != 3 or not listed.size:
            raise ValueError(f"problems must have shape (problems, actions, 3), not {listed.shape}")
        if not ((listed[..., CHANCE] >= 0) & (listed[..., CHANCE] <= 1)).all():
            raise ValueError("problems must list (high, low, chance), with each chance from 0 to 1")
        if self.reward_unit == "top_prize":
            listed[..., :CHANCE] /= np.abs(listed[..., :CHANCE]).max() or 1.0
        self.listed, self.actions = listed, listed.shape[1]
        self.reward_values = np.unique(listed[..., :CHANCE]).tolist()
        self.least, self.most = self.reward_values[0], self.reward_values[-1]
        self.action_names = ("reject", "accept") if self.problems is None else ()

    def begin(self, rng: Stream) -> int:
        self.pose(rng.integers(len(self.listed)))
        return 0

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        reward = self.high[action] if rng.random() < self.chance[action] else self.low[action]
        self.pose(rng.integers(len(self.listed)))
        return 0, reward, False

    def pose(self, problem: int) -> None:
        for action in range(self.actions):
            self.high[action] = self.listed[problem, action, HIGH]
            self.low[action] = self.listed[problem, action, LOW]
            self.chance[action] = self.listed[problem, action, CHANCE]

    def oracle_reward(self) -> float:
        """Nothing is hidden, so this is the optimum: always taking the highest expected amount."""
        high, low, chance = np.moveaxis(self.listed, -1, 0)
        return float((chance * high + (1 - chance) * low).max(axis=1).mean())

    def signature(self, steps: "pd.DataFrame") -> Curves:
        """Taking the last action's lottery, by its gain and in four bands of its loss."""
        last = self.actions - 1
        gain, loss = steps[f"high_{last}"], -steps[f"low_{last}"]
        accepts, losses = steps["action"] == last, np.unique(loss)
        bands = np.array_split(losses, min(4, len(losses)))
        lines = {f"loss {band[0]:g} to {band[-1]:g}": accepts.where(loss.isin(band)) for band in bands}
        return Curves("gain", gain, "share accepting", lines)

    def draw(self, past: Past) -> Timeline:
        return replace(super().draw(past), captions=[self.described(action) for action in range(self.actions)[:8]])

    def described(self, action: int) -> str:
        high, low, chance = self.high[action], self.low[action], self.chance[action]
        lottery = f"{high:.4g} with chance {chance:.3g}, or else {low:.4g}"
        return f"{self.action_label(action)}: {f'a sure {high:.4g}' if chance == 1 else lottery}"

    def instructions(self) -> str:
        return "Each time, choose the offer that you prefer. Its chances are shown, and it is played out at once."

    def screen(self, past: Past) -> Screen:
        in_words, options = dollars if self.reward_unit == "dollars" else points, []
        for action in range(self.actions):
            odds = Counter[str]()
            for prize, chance in (
                (self.high[action], self.chance[action]),
                (self.low[action], 1 - self.chance[action]),
            ):
                odds[f"{'Win' if prize > 0 else 'Lose'} {in_words(abs(prize))}" if prize else "Nothing"] += chance
            options.append(Option(action, "Gamble" if len(+odds) > 1 else "For sure", odds=list((+odds).items())))
        reward = past.latest[-1].reward if past.latest else 0
        return Screen(
            "Which do you prefer?", options, won(reward, in_words(abs(reward))), f"Total: {in_words(past.total)}"
        )
