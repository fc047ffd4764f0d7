"""A choice rule of your own against the zoo's learners, all meeting the same luck."""

from pathlib import Path

import numpy as np

import wishful_gym as wg
from wishful_gym.agents import Learner, normalise, parameter, table


class Matching(Learner):
    """Takes each action in proportion to a power of its rate of success."""

    power: float = parameter(1.0, 0, 10)
    tries: np.ndarray = table("states", "actions")
    wins: np.ndarray = table("states", "actions")

    def probabilities(self, state, out):
        for action in range(self.actions):
            out[action] = ((self.wins[state, action] + 1) / (self.tries[state, action] + 2)) ** self.power
        normalise(out)

    def update(self, state, action, reward, next_state, terminated):
        self.tries[state, action] += 1
        self.wins[state, action] += reward > 0


results = wg.sweep(
    worlds={"id": "RewardWorld-v0", "vary": {"pattern": ["poor", "rich"], "rate": [0.01, 0.03, 0.1, 0.3, 1]}},
    agents=[Matching, "RandomUtility", "MaxExpectedUtility", "UCB", "QLearning", "UniformRandom"],
    baseline="UniformRandom",
    runs=300,
)
print(results.loc[results["agent"] == "Matching", ["pattern", "rate", "return", "gain", "gain_low", "gain_high"]])

Path("results").mkdir(exist_ok=True)
figure = wg.plots.lines(results, "rate", "share", line="agent", panel="pattern")
figure.savefig("results/own_choice_rule.png", dpi=150)
print("See results/own_choice_rule.png")
