"""What users wait for in a new process, against release 0.1.0."""

import tempfile
import time

from released import ROOT, race_release, run

OWN_LEARNER = """
import gymnasium as gym
import numpy as np
import wishful_gym as wg
from wishful_gym.agents import Learner, parameter, softmax, table


class Delta(Learner):
    rate: float = parameter(0.3, 0, 1)
    temperature: float = parameter(0.2, 0.01, 2)
    values: np.ndarray = table("states", "actions")

    def probabilities(self, state, out):
        out[:] = self.values[state]
        softmax(out, self.temperature)

    def update(self, state, action, reward, next_state, terminated):
        self.values[state, action] += self.rate * (reward - self.values[state, action])


env = gym.make("Lottery-v0", lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.4), (0, 0.6)]], steps=200)
agent = Delta(env)
agent.act(env.reset(seed=0)[0])
trials = wg.simulate(agent, env, runs=100, record=True).trials()
print(wg.fit(trials, Delta).table["rate"].median())
"""
COMMAND = "from wishful_gym.cli import main; main()"
FIRST_RUN = ("run", "--env", "RewardWorld-v0", "--agent", "RandomUtility")


def seconds(script, *arguments, source=ROOT, cache=None):
    start = time.perf_counter()
    run(script, *arguments, source=source, cache=cache)
    return time.perf_counter() - start


def with_nothing_compiled(script, *arguments, source):
    with tempfile.TemporaryDirectory() as cache:
        return seconds(script, *arguments, source=source, cache=cache)


def once_more(script, *arguments, source):
    run(script, *arguments, source=source)
    return seconds(script, *arguments, source=source)


def main():
    for name, job in (
        ("A script that simulates and fits its own learner", [OWN_LEARNER]),
        ("`wishful-gym run`", [COMMAND, *FIRST_RUN]),
    ):
        is_script = job[0] == OWN_LEARNER
        race_release(
            f"{name}, the very first time",
            lambda source, job=job: with_nothing_compiled(*job, source=source),
            None if is_script else 2,
        )
        race_release(
            f"{name}, in each later process",
            lambda source, job=job: once_more(*job, source=source),
            2 if is_script else None,
        )
