"""Worlds and learners as users write them, shared by several tests so that each is compiled once."""

import numpy as np

import wishful_gym as wg
from wishful_gym.agents import Learner, feature, feedback, parameter, softmax, table


class Reversal(wg.Task):
    """Two arms with prizes on show. Now and then the likelier arm changes."""

    states, actions = 1, 2
    steps: int = parameter(200, 1, whole=True)
    hazard: float = parameter(0.05, 0, 1)
    better: np.ndarray = table(1)
    prize: np.ndarray = feature("actions")
    paid: np.ndarray = feedback("actions")

    def begin(self, rng):
        self.better[0] = rng.integers(2)
        self.prize[:] = 1.0
        return 0

    def move(self, state, action, rng):
        for arm in range(2):
            self.paid[arm] = self.prize[arm] * (rng.random() < (0.8 if arm == self.better[0] else 0.2))
            self.prize[arm] = rng.normal(1.0, 0.2)
        if rng.random() < self.hazard:
            self.better[0] = 1 - self.better[0]
        return 0, self.paid[action], False


class Regretful(Learner):
    rate: float = parameter(0.3, 0, 1)
    odds: np.ndarray = table("actions")
    prize: np.ndarray = feature("actions")
    paid: np.ndarray = feedback("actions")

    def probabilities(self, state, out):
        out[:] = self.odds * self.prize
        softmax(out, 0.2)

    def update(self, state, action, reward, next_state, terminated):
        self.odds[:] += self.rate * ((self.paid > 0) - self.odds)


class Pairs(wg.Task):
    """Two of four arms are on offer, and only the chosen one's outcome is shown."""

    states, actions, steps = 1, 4, 60
    reward_values = (0, 1)
    offered: np.ndarray = feature("actions")
    outcome: np.ndarray = feedback("actions")

    def begin(self, rng):
        self.deal(rng)
        return 0

    def move(self, state, action, rng):
        self.outcome[action] = rng.random() < 0.8 - 0.2 * action
        self.deal(rng)
        return 0, self.outcome[action], False

    def deal(self, rng):
        first = rng.integers(4)
        self.offered[:] = 0
        self.offered[first] = self.offered[(first + rng.integers(1, 4)) % 4] = 1


wg.register("Reversal-v0", Reversal)
wg.register("Pairs-v0", Pairs)
