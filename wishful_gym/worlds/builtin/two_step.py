"""The two-step task of Daw, Gershman, Seymour, Dayan & Dolan (2011)."""

from dataclasses import replace
from typing import TYPE_CHECKING

from wishful_gym.compiled import Stream
from wishful_gym.core.checks import MAX_STEPS, Floats
from wishful_gym.core.fields import parameter, table
from wishful_gym.worlds.pictures import Curves, Past
from wishful_gym.worlds.screens import Screen, as_cards
from wishful_gym.worlds.task import Task

if TYPE_CHECKING:
    import pandas as pd


class TwoStep(Task):
    """A first choice leads, usually but not always, to one of two pairs of slowly drifting arms.

    ## Observation
    `Discrete(3)`: 0 at the first choice of a trial, and 1 or 2 at the second.

    ## Actions and reward
    In state 0, action a pays 0. It leads to state 1 + a with probability `common`, and else to the other.
    There an action pays 1 with its own probability, and leads back to state 0.

    ## Episode end
    Truncated after `trials` trials of two steps each.

    ## Arguments
    - `trials`: how many there are.
    - `common`: the chance of the usual transition.
    - `low`, `high`: the bounds of the four probabilities, which start uniform and are reflected there.
    - `drift`: the standard deviation by which they move after each trial.
    """

    trials: int = parameter(201, 1, MAX_STEPS // 2, whole=True)
    common: float = parameter(0.7, 0, 1)
    low: float = parameter(0.25, 0, 1)
    high: float = parameter(0.75, 0, 1)
    drift: float = parameter(0.025, 0, 1)

    states, actions, reward_values = 3, 2, (0.0, 1.0)
    state_names, action_names = ("first stage", "left room", "right room"), ("left", "right")
    standard_models = ("TwoStepHybrid",)

    odds: Floats = table(2, 2)

    def prepare(self) -> None:
        if self.high - self.low < 0.001:
            raise ValueError(f"high must exceed low by at least 0.001, but they are {self.high} and {self.low}")
        self.steps = 2 * self.trials

    def begin(self, rng: Stream) -> int:
        for room in range(2):
            for arm in range(2):
                self.odds[room, arm] = self.low + (self.high - self.low) * rng.random()
        return 0

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        if state == 0:
            return 1 + action if rng.random() < self.common else 2 - action, 0.0, False
        reward = 1.0 if rng.random() < self.odds[state - 1, action] else 0.0
        for room in range(2):
            for arm in range(2):
                self.odds[room, arm] = reflected(rng.normal(self.odds[room, arm], self.drift), self.low, self.high)
        return 0, reward, False

    def oracle_reward(self) -> float:
        """The odds stay uniform. The better room's best arm averages 4/5 of their range, and the other's 8/15."""
        reached = max(self.common, 1 - self.common)
        return (self.low + (self.high - self.low) * (reached * 4 / 5 + (1 - reached) * 8 / 15)) / 2

    def signature(self, steps: "pd.DataFrame") -> Curves:
        """Repeating the first choice, by the last trial's reward and transition."""
        second, following = steps.shift(-1), steps.shift(-2)
        is_first = steps["state"] == 0
        goes_on = is_first & (following["subject"] == steps["subject"]) & (following["t"] == steps["t"] + 2)
        stays = (following["action"] == steps["action"]).where(goes_on)
        # Studies differ in which action usually leads where, even from one person to the next.
        is_straight = second["state"] == 1 + steps["action"]
        is_usual = is_straight.where(is_first).astype(float).groupby(steps["subject"]).transform("mean") >= 0.5
        is_common = is_straight == is_usual
        last = (second["reward"] > 0).map({True: "rewarded", False: "unrewarded"})
        lines = {"common transition": stays.where(is_common), "rare transition": stays.where(~is_common)}
        return Curves("last trial", last, "share staying", lines)

    def instructions(self) -> str:
        return (
            "First choose one of two doors. Each usually leads to its own room, but sometimes to the other.\n\nThere,"
            " open one of two boxes. Each box's chance of holding a point changes slowly. Collect as many as you can."
        )

    def screen(self, past: Past) -> Screen:
        room = ("", "sun", "moon")[past.state]
        screen = as_cards(super().screen(past), "Box" if room else "Door", ("▲●", "■◆", "★✚")[past.state])
        if not room:
            return replace(screen, tiles=["⌂"])
        heading, outcome = f"The {room} room: choose a box", f"The door leads to the {room} room"
        return replace(screen, heading=heading, outcome=outcome, tiles=["☼☾"[past.state - 1]])


def reflected(value: float, low: float, high: float) -> float:
    while not low <= value <= high:
        value = 2 * low - value if value < low else 2 * high - value
    return value
