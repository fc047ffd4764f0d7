"""The classic tasks with their standard models: simulated against float64 JAX, and stepped as vector envs.

Each peer is one step for all runs, which lie along the last axis: (memory, uniform draws, key) -> (memory, reward).
"""

import functools

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from bench_envs import vector_steps
from racing import race, same_mean

import wishful_gym as wg

RUNS = 10_000
ARMS = np.arange(4)[:, None]


def choose(values, temperature, chance):
    """Return a softmax's draw, one-hot."""
    running = jnp.cumsum(jnp.exp((values - values.max(axis=0)) / temperature), axis=0)
    return (running[:-1] <= chance * running[-1]).sum(axis=0) == ARMS[: len(values)]


def two_step(memory, chances, key):
    odds, first_values, values, tally = memory
    straight, best = 0.5 + 0.2 * jnp.sign(tally), values.max(axis=1)
    first = choose(0.5 * (straight * best + (1 - straight) * best[::-1]) + 0.5 * first_values, 0.25, chances[0])
    is_common = chances[1] < 0.7
    room = jnp.where(is_common, first, ~first)[:, None]
    taken = room & choose((values * room).sum(axis=0), 0.25, chances[2])
    reward, expected = chances[3] < (odds * taken).sum(axis=(0, 1)), (values * taken).sum(axis=(0, 1))
    first_values += first * 0.5 * (expected - first_values + 0.6 * (reward - expected))
    odds += 0.025 * jax.random.normal(key, odds.shape)
    odds = jnp.where(odds < 0.25, 0.5 - odds, jnp.where(odds > 0.75, 1.5 - odds, odds))
    return (odds, first_values, values + taken * 0.5 * (reward - expected), tally + 2 * is_common - 1), reward


def restless(memory, chances, key):
    truth, means, variances = memory
    noise, taken = jax.random.normal(key, (5, RUNS)), choose(means, 4.0, chances[0])
    reward = jnp.clip(jnp.round((truth * taken).sum(axis=0) + 4 * noise[4]), 1, 100)
    gain = taken * variances / (variances + 16)
    means, variances = means + gain * (reward - means), variances * (1 - gain)
    truth = 50 + 0.9836 * (truth - 50) + 2.8 * noise[:4]
    return (truth, 50 + 0.9836 * (means - 50), 0.9836**2 * variances + 2.8**2), reward


def iowa(values, chances, _):
    losses = [[0] * 20 + [1.5, 2, 2.5, 3, 3.5] * 4, [0] * 36 + [12.5] * 4]
    losses += [[0] * 20 + [0.25, 0.5, 0.5, 0.75] * 5, [0] * 36 + [2.5] * 4]
    taken = choose(values, 0.25, chances[0])
    cards = jnp.array([[1], [1], [0.5], [0.5]]) - jnp.array(losses)
    reward = cards[taken.argmax(axis=0), (40 * chances[1]).astype(int)]
    return values + taken * 0.2 * (jnp.sign(reward) * jnp.abs(reward) ** 0.5 - values), reward


def go_no_go(memory, chances, _):
    values, states = memory
    cue = (4 * chances[0]).astype(int)
    shown = cue == ARMS
    pull = ((values[1] - values[0] + 0.1 + 0.3 * states) * shown).sum(axis=0)
    goes = chances[1] < jax.nn.sigmoid(pull / 0.25)
    reward = (chances[2] < jnp.where(goes == (cue < 2), 0.8, 0.2)) - cue % 2
    taken = shown & jnp.stack([~goes, goes])[:, None]
    return (values + taken * 0.2 * (reward - values), states + shown * 0.2 * (reward - states)), reward


def gambles(rule, memory, chances, _):
    gain, loss = 10 + 2 * jnp.floor(16 * chances[0]), 5 + jnp.floor(16 * chances[1])
    return memory, (chances[2] < rule(gain, loss)) * jnp.where(chances[3] < 0.5, gain, -loss)


def prospect(gain, loss):
    return jax.nn.sigmoid(0.5 * gain**0.88 - 0.5 * 2.25 * loss**0.88)


def three_samples(gain, loss):
    totals = ARMS * gain - (3 - ARMS) * loss
    return (np.array([[1], [3], [3], [1]]) / 8 * (jnp.sign(totals) + 1) / 2).sum(axis=0)


def paired(values, chances, _):
    first, other = (4 * chances[0]).astype(int), (3 * chances[1]).astype(int)
    offered = (first == ARMS) | (other + (other >= first) == ARMS)
    taken = choose(jnp.where(offered, values, -jnp.inf), 0.2, chances[2])
    reward = chances[3] < (taken * np.array([[0.8], [0.6], [0.4], [0.2]])).sum(axis=0)
    return values + taken * 0.1 * (reward - values), reward


def zeros(*shape):
    return jnp.zeros((*shape, RUNS))


def new_two_step(key):
    return jax.random.uniform(key, (2, 2, RUNS), minval=0.25, maxval=0.75), zeros(2), zeros(2, 2), zeros()


def new_restless(key):
    return 50 + 2.8 / np.sqrt(1 - 0.9836**2) * jax.random.normal(key, (4, RUNS)), zeros(4) + 50, zeros(4) + 225


# The world, the agent and its keywords; the peer's step, its first memory, its uniform draws a step, and its steps.
PAIRS = [
    ("TwoStep-v0", "TwoStepHybrid", {}, two_step, new_two_step, 4, 201),
    ("RestlessBandit-v0", "KalmanFilter", {}, restless, new_restless, 1, 300),
    ("IowaGambling-v0", "ProspectValence", {}, iowa, lambda _: zeros(4), 2, 100),
    ("GoNoGo-v0", "Pavlovian", {}, go_no_go, lambda _: (zeros(2, 4), zeros(4)), 3, 240),
    ("Gambles-v0", "ProspectTheory", {}, functools.partial(gambles, prospect), lambda _: (), 4, 256),
    ("Gambles-v0", "SampledUtility", {"samples": 3}, functools.partial(gambles, three_samples), lambda _: (), 4, 256),
    ("PairedBandit-v0", "QLearning", {"temperature": 0.2}, paired, lambda _: zeros(4), 4, 120),
]


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def runs_in_jax(key, step, newborn, draws, steps):
    def advance(carry, keys):
        memory, reward = step(carry[0], jax.random.uniform(keys[0], (draws, RUNS)), keys[1])
        return (memory, carry[1] + reward), None

    first, later = jax.random.split(key)
    return jax.lax.scan(advance, (newborn(first), zeros()), jax.random.split(later, (steps, 2)))[0][1]


def race_pair(env_id, name, keywords, *peer):
    env = gym.make(env_id)
    agent = getattr(wg.agents, name)(env, **keywords)
    peers = {"JAX, jit and scan, float64": lambda: np.asarray(runs_in_jax(jax.random.key(0), *peer))}
    title = f"{RUNS:,} runs of `{name}` in {env_id}"
    race(title, lambda: wg.simulate(agent, env, runs=RUNS).returns, peers, 2, same_mean)


def main():
    with jax.enable_x64():
        for pair in PAIRS:
            race_pair(*pair)
    vector_steps(list(dict.fromkeys(pair[0] for pair in PAIRS)), targets=(3, 3, 2, 2))
