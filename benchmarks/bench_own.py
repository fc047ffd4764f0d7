"""A user's own world and learner, those of docs/own_world.md: simulated against JAX, and stepped as a vector env."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from bench_envs import vector_steps
from racing import race, same_mean

import wishful_gym as wg
from wishful_gym.agents import Learner, feature, feedback, parameter, softmax, table

RUNS, STEPS = 10_000, 200


class Reversal(wg.Task):
    """Two arms with prizes on show. Now and then the likelier arm changes."""

    states, actions = 1, 2
    steps: int = parameter(200, 1, whole=True)
    hazard: float = parameter(0.05, 0, 1)
    better: np.ndarray = table(1)  # hidden
    prize: np.ndarray = feature("actions")  # seen before a choice
    paid: np.ndarray = feedback("actions")  # seen after it

    def begin(self, rng):
        self.better[0] = rng.integers(2)
        self.prize[:] = 1.0
        return 0  # the first state

    def move(self, state, action, rng):
        for arm in range(2):
            self.paid[arm] = self.prize[arm] * (rng.random() < (0.8 if arm == self.better[0] else 0.2))
            self.prize[arm] = rng.normal(1.0, 0.2)
        if rng.random() < self.hazard:
            self.better[0] = 1 - self.better[0]
        return 0, self.paid[action], False  # next state, reward, ended


wg.register("Reversal-v0", Reversal)


class Regretful(Learner):
    rate: float = parameter(0.3, 0, 1)
    odds: np.ndarray = table("actions")
    prize: np.ndarray = feature("actions")  # filled by name, from a world or from a trial file's columns
    paid: np.ndarray = feedback("actions")

    def probabilities(self, state, out):
        out[:] = self.odds * self.prize
        softmax(out, 0.2)

    def update(self, state, action, reward, next_state, terminated):
        self.odds[:] += self.rate * ((self.paid > 0) - self.odds)


class RegretfulInLoops(Regretful):
    """The same rule without array expressions, for each of which Numba allocates memory."""

    def probabilities(self, state, out):
        for arm in range(self.actions):
            out[arm] = self.odds[arm] * self.prize[arm]
        softmax(out, 0.2)

    def update(self, state, action, reward, next_state, terminated):
        for arm in range(self.actions):
            self.odds[arm] += self.rate * ((self.paid[arm] > 0) - self.odds[arm])


@jax.jit
def runs_in_jax(key):
    """Step all runs together. Runs lie along the last axis, and each step draws its numbers in two calls."""
    arms = jnp.arange(2)[:, None]

    def step(carry, keys):
        better, prize, odds, total = carry
        chances = jax.random.uniform(keys[0], (4, RUNS))
        values = odds * prize
        takes_second = chances[0] < jax.nn.sigmoid((values[1] - values[0]) / 0.2)  # a softmax of two
        paid = prize * (chances[1:3] < jnp.where(arms == better, 0.8, 0.2))
        total += jnp.where(takes_second, paid[1], paid[0])
        odds += 0.3 * ((paid > 0) - odds)
        prize = 1.0 + 0.2 * jax.random.normal(keys[1], (2, RUNS))
        return (better ^ (chances[3] < 0.05), prize, odds, total), None

    first, later = jax.random.split(key)
    start = jax.random.bernoulli(first, 0.5, (RUNS,)), jnp.ones((2, RUNS)), jnp.zeros((2, RUNS)), jnp.zeros(RUNS)
    return jax.lax.scan(step, start, jax.random.split(later, (STEPS, 2)))[0][3]


def main():
    env = gym.make("Reversal-v0", steps=STEPS)
    with jax.enable_x64():
        peer = {"JAX, jit and scan, float64": lambda: np.asarray(runs_in_jax(jax.random.key(0)))}
        for agent in (Regretful(env), RegretfulInLoops(env)):
            name = f"{RUNS:,} runs of `{type(agent).__name__}` in `Reversal`"
            race(name, lambda agent=agent: wg.simulate(agent, env, runs=RUNS).returns, peer, 2, same_mean)
    vector_steps(["Reversal-v0"], targets=(3, 3, 2, 2))
