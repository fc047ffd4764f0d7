"""`act` plus `step` from Python, against the same agents in plain NumPy, on a recorded stream of experience."""

import gymnasium as gym
import numpy as np
from racing import race

import wishful_gym as wg  # noqa: F401
from wishful_gym import agents

STEPS = 5000
rng = np.random.default_rng(0)


def best(values):
    tied = np.flatnonzero(values == values.max())
    return tied[0] if len(tied) == 1 else tied[rng.integers(len(tied))]


class Counting:
    def __init__(self, prior):
        self.counts = np.full((5, 3, 2), prior)

    def step(self, state, action, reward, next_state, terminated, truncated):
        self.counts[state, action, int(reward)] += 1


class MaxExpectedUtility(Counting):
    def act(self, state):
        row = self.counts[state]
        return best(row[:, 1] / row.sum(1))


class RandomUtility(Counting):
    def act(self, state):
        row = self.counts[state]
        return best(rng.random(3) < row[:, 1] / row.sum(1))


class RandomAction(Counting):
    def act(self, state):
        cumulative = self.counts[state, :, 1].cumsum()
        return cumulative.searchsorted(rng.random() * cumulative[-1])


class UCB(Counting):
    def act(self, state):
        row = self.counts[state]
        tries = row.sum(1)
        return best(row[:, 1] / tries + np.sqrt(2 * np.log(tries.sum()) / tries) if tries.all() else tries == 0)


class ThompsonSampling(Counting):
    def act(self, state):
        row = self.counts[state]
        return rng.beta(row[:, 1], row[:, 0]).argmax()


class QLearning:
    def __init__(self):
        self.values = np.zeros((5, 3))

    def act(self, state):
        return rng.integers(3) if rng.random() < 0.1 else best(self.values[state])

    def step(self, state, action, reward, next_state, terminated, truncated):
        self.values[state, action] += 0.1 * (reward + 0.9 * self.values[next_state].max() - self.values[state, action])


class Table:
    def __init__(self, probabilities):
        self.cumulative = probabilities.cumsum(-1)

    def act(self, observation):
        return self.cumulative[observation[1], observation[0]].searchsorted(rng.random())

    def step(self, *experience):
        pass


class UniformRandom(Table):
    def act(self, observation):
        return rng.integers(2)


def experience(env):
    observation, steps = env.reset(seed=0)[0], []
    for action in rng.integers(env.action_space.n, size=STEPS).tolist():
        after, reward, terminated, truncated, _ = env.step(action)
        steps.append((observation, action, reward, after, terminated, truncated))
        observation = env.reset()[0] if terminated or truncated else after
    return steps


def replay(agent, steps):
    def run():
        chosen = []
        for observation, action, reward, after, terminated, truncated in steps:
            chosen.append(agent.act(observation))
            agent.step(observation, action, reward, after, terminated, truncated)
        return chosen

    return run


def same_choices(first, second):
    return np.allclose(np.bincount(first), np.bincount(second), atol=0.04 * STEPS)


def main():
    line, jobs = gym.make("RewardWorld-v0", pattern="poor"), gym.make("JobMarket-v0")
    planner = agents.Planner(jobs, horizon=5, slip=0.05)
    plain = [
        MaxExpectedUtility(0.1),
        RandomUtility(0.1),
        RandomAction(0.1),
        QLearning(),
        UCB(0.0),
        ThompsonSampling(1.0),
    ]
    pairs = [(getattr(agents, type(it).__name__)(line), it, line) for it in plain]
    pairs += [(it, Table(planner.table()), jobs) for it in (planner, agents.FixedPolicy(jobs, planner.table()))]
    pairs.append((agents.UniformRandom(jobs), UniformRandom(planner.table()), jobs))
    for ours, peer, env in pairs:
        steps = experience(env)
        path = f"`act` plus `step`, `{type(ours).__name__}`"
        race(path, replay(ours, steps), {"plain NumPy": replay(peer, steps)}, None, same_choices, STEPS, 15)
