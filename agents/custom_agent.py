"""A template for your own agent. Copy it, and change `probabilities` and `update`.

wishful-gym run --env Lottery-v0 --agent agents/custom_agent.py:WinStayLoseShift

`wg.check_agent(WinStayLoseShift)` checks it. docs/agents.md shows how a learner sees features and feedback.
"""

import gymnasium as gym
import numpy as np

import wishful_gym as wg
from wishful_gym.agents import Learner, parameter, table


class WinStayLoseShift(Learner):
    """Repeats an action that paid, and otherwise moves on to the next."""

    loyalty: float = parameter(0.9, 0, 1)  # the default, and the bounds that checks and fitting use
    favourite: np.ndarray = table("states")  # memory, zero at birth

    def probabilities(self, state, out):
        out[:] = (1 - self.loyalty) / self.actions
        out[int(self.favourite[state])] += self.loyalty

    def update(self, state, action, reward, next_state, terminated):
        self.favourite[state] = action if reward > 0 else (action + 1) % self.actions


if __name__ == "__main__":
    env = gym.make("RewardWorld-v0", pattern="poor")
    agent = WinStayLoseShift(env, seed=0)
    observation, _ = env.reset(seed=0)
    print("first action:", agent.act(observation), "from", agent.action_probabilities(observation))
    print(wg.simulate(agent, env, runs=1_000))
