"""A world of your own: when should a forager leave a patch that is running out?"""

import gymnasium as gym
import numpy as np

import wishful_gym as wg
from wishful_gym.agents import Learner, feature, parameter

HARVEST, LEAVE = 0, 1


class Patches(wg.Task):
    """Each harvest leaves less in the patch. Leaving takes a step, and finds a new patch."""

    states, actions, steps = 1, 2, 100
    action_names = ("harvest", "leave")
    reward_range = (0, 1)
    decay: float = parameter(0.8, 0, 1)
    food: np.ndarray = feature()

    def begin(self, rng):
        self.food[0] = rng.random()
        return 0

    def move(self, state, action, rng):
        if action == LEAVE:
            self.food[0] = rng.random()
            return 0, 0.0, False
        reward = self.food[0]
        self.food[0] *= self.decay
        return 0, reward, False


class Choosy(Learner):
    """Leaves once the food falls below its standard."""

    standard: float = parameter(0.5, 0, 1)
    food: np.ndarray = feature()

    def probabilities(self, state, out):
        out[LEAVE if self.food[0] < self.standard else HARVEST] = 1.0


wg.register("Patches-v0", Patches)
print("Checked:", "; ".join(wg.check_world("Patches-v0")))

env = gym.make("Patches-v0")
for standard in (0.1, 0.3, 0.4, 0.5, 0.7):
    print(f"standard {standard}:", wg.simulate(Choosy(env, standard=standard), env, runs=2_000))
