"""A learner whose likelihood is binomial, so that its fits have exact answers."""

import numpy as np
import pandas as pd

import wishful_gym as wg
from wishful_gym.agents import Learner, parameter


class Coin(Learner):
    heads: float = parameter(0.5, 0, 1)

    def probabilities(self, state, out):
        out[0], out[1] = 1 - self.heads, self.heads


def tosses(heads, count, **columns):
    """Return the trials of people who threw so many heads, first."""
    choices = np.arange(count) < np.reshape(heads, (-1, 1))
    subjects = np.repeat(np.arange(len(choices)), count)
    return pd.DataFrame({"subject": subjects, "choice": choices.ravel().astype(int), **columns})


def quiet_fit(trials, agents, **keywords):
    return wg.fit(trials, agents, **{"held_out": 0, "show": lambda _: None} | keywords)
