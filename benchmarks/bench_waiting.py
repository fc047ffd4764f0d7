"""What users wait for in a new process: starting, and compiling, against release 0.2.0.

Times are processor times, which other work on the machine disturbs the least.
"""

import json
import operator
import subprocess
import sys
import tempfile
from pathlib import Path

from racing import ROOT, against_release, old_source, race, race_release, run

FIRST_STEP = "import gymnasium as gym, wishful_gym; env = gym.make('JobMarket-v0'); env.reset(); env.step(0)"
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
        self.values[state, action] += self.rate * EDIT * (reward - self.values[state, action])


env = gym.make("Lottery-v0", lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.4), (0, 0.6)]], steps=200)
agent = Delta(env)
agent.act(env.reset(seed=0)[0])
trials = wg.simulate(agent, env, runs=100, record=True).trials()
print(wg.fit(trials, Delta).table["rate"].median())
"""
TWELVE_PAIRS = """
import time
import gymnasium as gym
import wishful_gym as wg


def timed(name, env, **keywords):
    start = time.process_time()
    mean = wg.simulate(getattr(wg.agents, name)(env), env, **keywords).mean
    return mean, time.process_time() - start


envs = [gym.make(it) for it in ("RewardWorld-v0", "JobMarket-v0", "TwoStep-v0", "PairedBandit-v0")]
means, seconds = zip(*(timed(name, env, runs=100) for env in envs for name in ("QLearning", "UCB", "ThompsonSampling")))
total, long = time.process_time(), gym.make("RewardWorld-v0", steps=1_000_000)
print([list(means), total, seconds[-1], min(timed("QLearning", long, runs=1)[1] for _ in range(5))])
"""
FIRST_RUN = """
import sys, time
from wishful_gym.cli import main

sys.argv[1:] = ["run", "--env", "RewardWorld-v0", "--agent", "RandomUtility"]
try:
    main()
finally:
    print(time.process_time())
"""


def process(*command):
    return lambda: subprocess.run(command, capture_output=True, check=True).returncode


def starting():
    """A ratio of 0.5 means twice the time that importing Gymnasium takes."""
    peer = {"`import gymnasium`": process(sys.executable, "-c", "import gymnasium")}
    for name, command in (
        ("Import, `gym.make` and one step", process(sys.executable, "-c", FIRST_STEP)),
        ("`wishful-gym --help`", process(Path(sys.executable).with_name("wishful-gym"), "--help")),
    ):
        race(name, command, peer, None, operator.eq)


def waits(source):
    """Return the mean returns of the twelve pairs, and the time of each thing that is compared."""
    with tempfile.TemporaryDirectory() as cache:
        means, *seconds = json.loads(run(TWELVE_PAIRS, source=source, cache=cache))
        for edit in ("1.0", "0.999", "0.999"):  # the first use, an edit, and the same once more
            script = f"{OWN_LEARNER.replace('EDIT', edit)}import time\nprint(time.process_time())"
            seconds.append(float(run(script, source=source, cache=cache).split()[-1]))
    return means, seconds


def first_run(source):
    with tempfile.TemporaryDirectory() as cache:
        return float(run(FIRST_RUN, source=source, cache=cache).split()[-1])


def main():
    starting()
    race_release("The first `wishful-gym run`", first_run, 1.5)
    (our_means, ours), (old_means, old) = waits(ROOT), waits(old_source())
    if our_means != old_means:
        raise AssertionError("a seed no longer gives the results of the release")
    targets = {
        "Three learners in four worlds, with nothing compiled": 2.5,
        "The last of those pairs, whose learner and world have each been used": None,
        "One run of a million steps": None,
        "A script that simulates and fits its own learner, the first time": None,
        "That script just after an edit": 2,
        "That script with no edit": None,
    }
    for (path, target), own, theirs in zip(targets.items(), ours, old, strict=True):
        against_release(path, own, theirs, target)
