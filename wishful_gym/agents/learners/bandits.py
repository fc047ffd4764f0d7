"""Two classic answers to the bandit problem, applied in each state on its own."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wishful_gym import checks
from wishful_gym.agents.learners.base import Learner
from wishful_gym.agents.learners.beta import chance_of_being_largest, draw_beta
from wishful_gym.agents.learners.choosing import greedy, total_of
from wishful_gym.checks import Floats
from wishful_gym.compiled import substream
from wishful_gym.fields import SLIP_RANGE, constant, parameter, table


class Bandit(Learner):
    """Keeps, for each state and action, the number of tries and their rewards rescaled to [0, 1].

    Args:
        reward_range: the least and the greatest reward, if the world does not publish them.
        slip: the chance of taking one of the other actions instead.
    """

    reward_range: Sequence[float] | None = None

    lowest: float = constant()
    spread: float = constant()
    tries: Floats = table("states", "actions")
    successes: Floats = table("states", "actions")

    def prepare(self) -> None:
        known = self.world.reward_values
        if self.reward_range is not None:
            known = checks.floats("reward_range", self.reward_range)
            if known.shape != (2,) or known[0] > known[1]:
                raise ValueError(f"reward_range must be (least, greatest), not {self.reward_range!r}")
        if known is None:
            raise ValueError(f"{type(self).__name__} needs to know the range of rewards: give reward_range")
        self.lowest, self.spread = float(known[0]), float(known[-1] - known[0])

    def update(self, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
        slack = 1e-6 * (abs(reward) + self.spread)  # for rewards that passed through float32
        if not -slack <= reward - self.lowest <= self.spread + slack:
            raise ValueError("the agent got a reward outside its reward_range")
        self.tries[state, action] += 1
        self.successes[state, action] += (
            min(1.0, max(0.0, (reward - self.lowest) / self.spread)) if self.spread else 0.5
        )


class UCB(Bandit):
    """Tries each action once, then takes the highest mean + reward range * sqrt(2 ln n(s) / n(s, a))."""

    slip: float = parameter(0.0, 0, 1, fit_range=SLIP_RANGE)  # fitted by default: the rule itself never errs

    def probabilities(self, state: int, out: Floats) -> None:
        doubt = 2 * math.log(max(1.0, total_of(self.tries[state])))
        for action in range(self.actions):
            tries = self.tries[state, action]
            out[action] = (self.successes[state, action] + math.sqrt(doubt * tries)) / tries if tries else math.inf
        greedy(out)


class ThompsonSampling(Bandit):
    """Draws each action's mean reward from a Beta(1, 1) prior updated by experience, and takes the best."""

    workspace: Floats = table("actions", 8)

    def probabilities(self, state: int, out: Floats) -> None:
        for action in range(self.actions):
            self.workspace[action, 0], self.workspace[action, 1] = posterior(self, state, action)
        chance_of_being_largest(self.workspace, out)

    def sample(self, state: int, key: np.uint64) -> int:
        """Draw an action directly, which is a hundred times cheaper than integrating for its probability."""
        best, chosen = -1.0, 0
        for action in range(self.actions):
            draw = draw_beta(*posterior(self, state, action), substream(key, action))
            if draw > best:
                best, chosen = draw, action
        return chosen


def posterior(agent: Any, state: int, action: int) -> tuple[float, float]:
    successes = agent.successes[state, action]
    return 1 + max(0.0, successes), 1 + max(0.0, agent.tries[state, action] - successes)
