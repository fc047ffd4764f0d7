"""The restless bandit of Daw, O'Doherty, Dayan, Seymour & Dolan (2006)."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wishful_gym.compiled import Stream
from wishful_gym.core.checks import MAX_STEPS, Floats
from wishful_gym.core.fields import option, parameter, table
from wishful_gym.worlds.pictures import Bead, Curves, Past, Timeline, in_blocks
from wishful_gym.worlds.screens import Screen, as_cards
from wishful_gym.worlds.task import Task

if TYPE_CHECKING:
    import pandas as pd


class RestlessBandit(Task):
    """Arms whose mean payoffs wander, so that exploring never stops paying.

    ## Observation
    `Discrete(1)`: always 0.

    ## Actions and reward
    Action a pays a normal draw around its arm's mean, rounded and clipped. Then every mean becomes
    `decay` * mean + (1 - `decay`) * `centre`, plus a normal draw. Means start from that walk's stationary distribution.

    ## Episode end
    Truncated after `steps`.

    ## Arguments
    - `steps`, `arms`: the number of pulls, and of arms.
    - `noise`, `drift`: the standard deviations of a payoff, and of a mean's move.
    - `decay`, `centre`: how much of a mean is kept, and what it decays to.
    - `least`, `most`: the bounds of a payoff.
    - `reward_unit`: "points", or "top_payoff", which divides by `most` and suits deep RL.
    """

    steps: int = parameter(300, 1, MAX_STEPS, whole=True)
    arms: int = parameter(4, 2, 10_000, whole=True)
    noise: float = parameter(4.0, 0, 1e6)
    drift: float = parameter(2.8, 0, 1e6)
    decay: float = parameter(0.9836, 0, 0.999999)
    centre: float = parameter(50.0, -1e6, 1e6)
    least: int = parameter(1, -10_000, 10_000, whole=True)
    most: int = parameter(100, 1, 10_000, whole=True)
    reward_unit: str = option("points", "top_payoff")

    states, standard_models = 1, ("KalmanFilter",)

    means: Floats = table("arms")

    def prepare(self) -> None:
        if self.least >= self.most:
            raise ValueError(f"least must be less than most, not {self.least} and {self.most}")
        self.actions, self.action_names = self.arms, [f"arm {arm}" for arm in range(self.arms)]
        self.unit = 1.0 if self.reward_unit == "points" else float(self.most)
        self.reward_values = [payoff / self.unit for payoff in range(self.least, self.most + 1)]
        self.spread = self.drift / math.sqrt(1 - self.decay**2)

    def begin(self, rng: Stream) -> int:
        for arm in range(self.arms):
            self.means[arm] = rng.normal(self.centre, self.spread)
        return 0

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        payoff = round(rng.normal(self.means[action], self.noise))
        for arm in range(self.arms):
            self.means[arm] = rng.normal(self.centre + self.decay * (self.means[arm] - self.centre), self.drift)
        return 0, min(max(payoff, self.least), self.most) / self.unit, False

    def oracle_reward(self) -> float:
        """Average, over the highest of the stationary means, the chance of a payoff above each whole number."""
        from scipy.special import ndtr

        edges = np.linspace(-8, 8, 1601)
        means = self.centre + self.spread * (edges[1:] + edges[:-1]) / 2
        exceeds = ndtr((means[:, None] - np.arange(self.least, self.most) - 0.5) / max(self.noise, 1e-9))
        return float(self.least + np.diff(ndtr(edges) ** self.arms) @ exceeds.sum(axis=1)) / self.unit

    def signature(self, steps: "pd.DataFrame") -> Curves:
        """Choosing the best arm, as far as the chooser can know: the one that paid most when it was last pulled."""
        episodes = steps["starts_episode"].cumsum()
        paid = steps.pivot(columns="action", values="reward").groupby(episodes).ffill().groupby(episodes).shift()
        own = paid.to_numpy()[np.arange(len(steps)), paid.columns.searchsorted(steps["action"].to_numpy())]
        is_best = (paid.max(axis=1) == own).where(paid.notna().any(axis=1))
        return Curves("pull", in_blocks(steps["t"], self.steps), "share on the arm that last paid most", {"": is_best})

    def draw(self, past: Past) -> Timeline:
        beads = [Bead(it.action, "filled" if it.reward * self.unit > self.centre else "hollow") for it in past.latest]
        latest = {step.action: step.reward for step in past.latest}
        recent = ",  ".join(f"{reward:g} (arm {arm})" for arm, reward in sorted(latest.items())[:8])
        legend = {"filled": f"paid over {self.centre / self.unit:g}", "hollow": "paid less"}
        return replace(super().draw(past), beads=beads, legend=legend, captions=[f"Recent payoffs: {recent or 'none'}"])

    def instructions(self) -> str:
        return "Win as many points as you can. What each machine pays on average drifts, so the best one changes."

    def screen(self, past: Past) -> Screen:
        return as_cards(super().screen(past), "Machine")
