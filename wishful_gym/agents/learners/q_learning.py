"""Q-learning, with the options that cognitive modellers fit."""

import math

from wishful_gym.agents.choosing import greedy, largest, rule_out, softmax, total_of
from wishful_gym.agents.learners.base import Learner
from wishful_gym.core.checks import Floats
from wishful_gym.core.fields import parameter, table

DEFAULT_EPSILON, DEFAULT_DISCOUNT = 0.1, 0.9


class QLearning(Learner):
    """Moves an action's value towards reward + discount * the best next value. Discount 0 is Rescorla-Wagner.

    Args:
        learning_rate: the share of a surprise that is learnt.
        negative_learning_rate: the share of a bad surprise, if it differs (Cazé & van der Meer, 2013).
        initial_value: what every action is taken to be worth at first.
        discount: the weight of the next step against this one. By default 0.9, or 0 in a bandit with one state.
        temperature: choose by softmax, in units of reward.
        epsilon: the chance of a uniformly random action. With neither this nor a temperature, 0.1.
        stickiness: a bonus, in units of reward, for repeating the last choice made in a state.
        slip: the chance of taking one of the other actions instead.
    """

    learning_rate: float = parameter(0.1, 0, 1, scale="rate")
    negative_learning_rate: float | None = parameter(None, 0, 1, free=False, scale="rate")
    initial_value: float = parameter(0.0, usual=(-1, 1), free=False, in_rewards="level")
    discount: float | None = parameter(None, 0, 1, free=False)
    temperature: float | None = parameter(None, 0, math.inf, usual=(0.01, 4), scale="inverse", in_rewards=True)
    epsilon: float | None = parameter(None, 0, 1, free=False)
    stickiness: float = parameter(0.0, usual=(-2, 2), free=False, in_rewards=True)

    values: Floats = table("states", "actions")
    last_choice: Floats = table("states")

    @property
    def _needs_next_state(self) -> bool:
        return bool(self.discount)

    def begin(self) -> None:
        for state in range(self.states):
            self.last_choice[state] = -1
            for action in range(self.actions):
                self.values[state, action] = self.initial_value

    def probabilities(self, state: int, out: Floats) -> None:
        for action in range(self.actions):
            out[action] = self.values[state, action] + self.stickiness * (action == self.last_choice[state])
        rule_out(out, self._limited_offer)
        temperature = given_or(self.temperature, -1.0)
        if temperature > 0:
            softmax(out, temperature)
        else:
            greedy(out)
        epsilon = self.epsilon_in_effect()
        if epsilon > 0:
            even = 1 / total_of(self.offered)
            for action in range(self.actions):
                out[action] += epsilon * (even * self.offered[action] - out[action])

    def update(self, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.discount_in_effect() * largest(self.values[next_state])
        surprise = reward + future - self.values[state, action]
        rate = given_or(self.negative_learning_rate, self.learning_rate) if surprise < 0 else self.learning_rate
        self.values[state, action] += rate * surprise
        self.last_choice[state] = action

    def discount_in_effect(self) -> float:
        return given_or(self.discount, DEFAULT_DISCOUNT if self.states > 1 else 0.0)

    def epsilon_in_effect(self) -> float:
        return given_or(self.epsilon, DEFAULT_EPSILON if self.temperature is None else 0.0)

    def check_defaults(self, free: set[str], given: set[str], low: float, high: float) -> None:
        """A start that is too low or too high passes for stickiness, or for learning more from one kind of surprise."""
        has_two_rates = self.negative_learning_rate is not None and free & {"learning_rate", "negative_learning_rate"}
        midway = (low + high) / 2
        is_unsaid = "initial_value" not in free | given and self.initial_value == 0
        if (has_two_rates or "stickiness" in free) and is_unsaid and abs(midway) > (high - low) / 10:
            raise ValueError(
                "two learning rates, and stickiness, depend on where values start, and the default of 0 is not"
                f" midway between these rewards. Say which is meant: --set=initial_value={midway:g} for a neutral"
                " start, --set=initial_value=0, or --free=initial_value to estimate it"
            )

    def _defaults_in_effect(self, has_next_states: bool) -> dict[str, float]:
        return {"discount": self.discount_in_effect() * has_next_states, "epsilon": self.epsilon_in_effect()}


def given_or(value: float | None, otherwise: float) -> float:
    return otherwise if value is None else value + 0.0  # the sum tells a compiler that it is a number
