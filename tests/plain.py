"""Slow, obvious implementations that share no code with the package, and other helpers for tests."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
COMMAND = [sys.executable, "-c", "from wishful_gym.cli import main; main()"]


def random_tables(seed, states=4, actions=3, batch=(), by_outcome=False):
    rng = np.random.default_rng(seed)
    shape = (*batch, states, actions, states)
    weights = rng.random(shape) * (rng.random(shape) < 0.6)
    weights[..., rng.integers(states)] += 0.01
    return weights / weights.sum(-1, keepdims=True), rng.normal(size=shape if by_outcome else shape[:-1])


def action_values(transitions, rewards, steps, discount=1.0, leaf=0.0, tilt=0.0, worst=0.0):
    """Return the action values of a plan's first step."""
    rewards = rewards if rewards.ndim == 3 else rewards[..., None]
    values = np.zeros(len(transitions)) + leaf
    for _ in range(steps):
        outcomes = rewards + discount * values
        weights = transitions * np.exp(tilt * outcomes)
        q = (weights * outcomes).sum(-1) / weights.sum(-1)
        values = (1 - worst) * q.max(1) + worst * q.min(1)
    return q


def value_by_enumeration(transitions, rewards, policy, start):
    """Sum over every possible episode. `policy` has shape (steps, states, actions)."""
    states, actions, _ = transitions.shape
    rewards = np.broadcast_to(rewards if rewards.ndim == 3 else rewards[..., None], transitions.shape)
    total = 0.0
    for path in itertools.product(itertools.product(range(actions), range(states)), repeat=len(policy)):
        state, probability, earned = start, 1.0, 0.0
        for t, (action, after) in enumerate(path):
            probability *= policy[t, state, action] * transitions[state, action, after]
            earned += rewards[state, action, after]
            state = after
        total += probability * earned
    return total


def episode(env, agent, seed=None):
    """Play one episode by hand, and return its actions and rewards."""
    observation, _ = env.reset(seed=seed)
    actions, rewards = [], []
    while True:
        actions.append(agent.act(observation))
        after, reward, terminated, truncated, _ = env.step(actions[-1])
        agent.step(observation, actions[-1], reward, after, terminated, truncated)
        rewards.append(reward)
        observation = after
        if terminated or truncated:
            return actions, rewards


def assert_mean(samples, expected, expected_error=0.0):
    samples = np.ravel(samples)
    error = np.hypot(np.nanstd(samples, ddof=1) / np.sqrt(len(samples)), expected_error)
    assert abs(np.nanmean(samples) - expected) <= 4.5 * error + 1e-6, (np.nanmean(samples), expected, error)


def python(code, cwd=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def cli(*arguments, cwd, typed=""):
    return subprocess.run([*COMMAND, *map(str, arguments)], cwd=cwd, input=typed, capture_output=True, text=True)


def scalars(folder):
    """Read a TensorBoard run back with TensorBoard's own reader."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder)).Reload()
    found = {tag: [(it.step, it.value) for it in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    return found, events


ARMS = {"id": "Lottery-v0", "lotteries": [[(0, 1)], [(1, 1)], [(2, 1)]], "steps": 1}
"""A world whose return is the action taken."""


def agent_file(action, preamble=""):
    """Return the text of a user's file, whose agent `Mine` acts by an expression."""
    return f"""{preamble}
class Mine:
    def __init__(self, env, k=0):
        self.k = k

    def act(self, observation):
        return {action}
"""
