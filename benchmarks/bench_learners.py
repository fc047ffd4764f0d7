"""Lives of each learner in the poor reward world: 1,000 runs of 1,000 steps, against JAX in single precision."""

import statistics

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from racing import race, report, same_mean

import wishful_gym as wg
from wishful_gym import agents

RUNS, STEPS = 1000, 1000


def best(values, noise):
    return jnp.argmax(jnp.where(values >= values.max() - 1e-6, noise, -1))


def counted(memory, cell, action, reward, after):
    return memory.at[cell, action, reward.astype(int)].add(1)


def q_update(values, cell, action, reward, after):
    return values.at[cell, action].add(0.1 * (reward + 0.9 * values[after].max() - values[cell, action]))


def ucb(row, u, key):
    tries = row.sum(1)
    return best(jnp.where(tries > 0, row[:, 1] / tries + jnp.sqrt(2 * jnp.log(tries.sum()) / tries), 1e9), u)


# For each learner: its memory at birth, how many uniform numbers a choice needs, the choice, and the update.
LEARNERS = {
    "MaxExpectedUtility": (0.1, 3, lambda row, u, key: best(row[:, 1] / row.sum(1), u), counted),
    # A success scores above 1 and a failure below, and where a draw falls within its outcome breaks ties.
    "RandomUtility": (
        0.1,
        3,
        lambda row, u, key: jnp.argmax(jnp.where(u < (p := row[:, 1] / row.sum(1)), 1 + u / p, (u - p) / (1 - p))),
        counted,
    ),
    "RandomAction": (0.1, 1, lambda row, u, key: (row[:2, 1].cumsum() <= u[0] * row[:, 1].sum()).sum(), counted),
    "QLearning": (None, 4, lambda row, u, key: best(jnp.where(u[3] < 0.1, 0, row), u[:3]), q_update),
    "UCB": (0.0, 3, ucb, counted),
    "ThompsonSampling": (1.0, 0, lambda row, u, key: jnp.argmax(jax.random.beta(key, row[:, 1], row[:, 0])), counted),
}


def with_jax(prior, draws, choose, update):
    def life(key):
        def step(carry, key):
            memory, cell, lying, total = carry
            u = jax.random.uniform(key, (1 + draws,))
            action = choose(memory[cell], u[1:], jax.random.fold_in(key, 1))
            lying |= jnp.where(u[0] < 0.05, 2, jnp.where(u[0] < 0.1, 8, 0))  # one bit for each cell
            after = jnp.clip(cell + (action == 2) - (action == 1), 0, 4)
            reward = ((lying >> after) & 1).astype(float)
            return (update(memory, cell, action, reward, after), after, lying & ~(1 << after), total + reward), None

        memory = jnp.zeros((5, 3)) if prior is None else jnp.full((5, 3, 2), prior)
        keys = jax.random.split(key, STEPS + 1)
        return jax.lax.scan(step, (memory, jax.random.randint(keys[0], (), 0, 5), 0, 0.0), keys[1:])[0][3]

    lives = jax.jit(jax.vmap(life))
    return lambda: np.asarray(lives(jax.random.split(jax.random.key(0), RUNS)))


def main():
    env, ratios = gym.make("RewardWorld-v0", pattern="poor"), []
    for name, parts in LEARNERS.items():
        agent, peer = getattr(agents, name)(env), {"JAX, jit, vmap and scan": with_jax(*parts)}
        ours = lambda agent=agent: wg.simulate(agent, env, runs=RUNS).returns  # noqa: E731
        ratios.append(race(f"1,000 runs of `{name}`", ours, peer, None, same_mean, rounds=5))
    mean = statistics.geometric_mean(ratios)
    report("Learners, geometric mean", "JAX", "", "", f"{mean:.3g}x", mean, 2)
