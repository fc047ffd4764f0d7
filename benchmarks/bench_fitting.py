"""Fitting two learning rates and a temperature to each person, by L-BFGS-B from the same ten starts."""

import math

import gymnasium as gym
import numpy as np
from racing import race
from scipy import optimize
from threadpoolctl import threadpool_limits

import wishful_gym as wg
from wishful_gym.agents import QLearning
from wishful_gym.fitting import compiled_likelihood, models, search

AGENT = "QLearning(discount=0, negative_learning_rate=free)"


def with_math(choices, good, bad, beta):
    values, loss = [0.0, 0.0], 0.0
    for action, reward in choices:
        loss += math.log(1 + math.exp(beta * (values[1 - action] - values[action])))
        surprise = reward - values[action]
        values[action] += (good if surprise > 0 else bad) * surprise
    return loss


def with_numpy(choices, good, bad, beta):
    values, loss = np.zeros(2), 0.0
    for action, reward in choices:
        weights = np.exp(beta * values)
        loss -= np.log(weights[action] / weights.sum())
        surprise = reward - values[action]
        values[action] += (good if surprise > 0 else bad) * surprise
    return loss


def peer(likelihood, table):
    """Return a fit by a Python likelihood. It is handed our starts, whose choosing only we pay for."""
    data = wg.read_trials(table)
    (model,) = models.models_for(AGENT, {}, (), data.env.world)
    ours = compiled_likelihood.likelihood_of(model, data)
    people = [
        (it[["action", "reward"]].tolist(), search.promising_starts(ours.objective(it), 10, 3, 0))
        for it in data.by_subject.values()
    ]

    def loss(positions, choices):
        values = model.values(positions)
        return likelihood(choices, values["learning_rate"], values["negative_learning_rate"], 1 / values["temperature"])

    def best(choices, starts):
        return min(optimize.minimize(loss, it, (choices,), "L-BFGS-B", bounds=[(0, 1)] * 3).fun for it in starts)

    def fit_all():
        with threadpool_limits(1, "blas"):
            return np.array([best(*person) for person in people])

    return fit_all


def same_maxima(first, second):
    return np.allclose(first, second, rtol=0, atol=0.01)


def main():
    for steps, people in ((100, 20), (1000, 6)):
        env = gym.make("Lottery-v0", lotteries=[[(1, 0.7), (0, 0.3)], [(1, 0.4), (0, 0.6)]], steps=steps)
        agent = QLearning(env, learning_rate=0.4, negative_learning_rate=0.15, temperature=0.25, discount=0)
        table = wg.simulate(agent, env, runs=people, record=True).trials()

        def ours(table=table):
            return -wg.fit(table, AGENT, held_out=0).table["log_likelihood"].to_numpy()

        for name, likelihood in (("lists and `math`", with_math), ("NumPy arrays", with_numpy)):
            path, peers = (
                f"Fitting {people} people, {steps:,} trials each",
                {f"Python likelihood, {name}": peer(likelihood, table)},
            )
            race(path, ours, peers, None, same_maxima, rounds=3)
