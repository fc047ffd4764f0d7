"""Episodes of a planner in `wg.simulate`."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from racing import race, same_mean

import wishful_gym as wg
from wishful_gym.agents import Planner


def main():
    env = gym.make("JobMarket-v0")
    agent = Planner(env, horizon=5, beliefs="optimistic", slip=0.05)
    quits, rng = agent.table()[..., 1], np.random.default_rng(0)
    cumulative, rewards = jnp.array(env.mdp.transitions.cumsum(-1)[..., :-1]), jnp.array(env.mdp.rewards)

    @jax.jit
    def with_jax(key, runs=100_000):
        def year(carry, inputs):
            (jobs, earned), (key, quit_chances) = carry, inputs
            choice, luck = jax.random.uniform(key, (2, runs))
            actions = (choice < quit_chances[jobs]).astype(jnp.int32)
            return ((cumulative[jobs, actions] <= luck[:, None]).sum(1), earned + rewards[jobs, actions]), None

        start = jnp.zeros(runs, jnp.int32), jnp.zeros(runs)
        return jax.lax.scan(year, start, (jax.random.split(key, 40), jnp.array(quits)))[0][1]

    def with_numpy(runs=20_000):
        returns = np.zeros(runs)
        for run in range(runs):
            (job, year), _ = env.reset()
            total, ended = 0.0, False
            while not ended:
                (job, year), reward, ended, _, _ = env.step(int(rng.random() < quits[year, job]))
                total += reward
            returns[run] = total
        return returns

    def ours(runs):
        return lambda: wg.simulate(agent, env, runs=runs).returns

    peer = {"JAX, jit and scan": lambda: np.asarray(with_jax(jax.random.key(0)))}
    race("100,000 planner episodes", ours(100_000), peer, 2, same_mean, rounds=15)
    race(
        "20,000 planner episodes",
        ours(20_000),
        {"a NumPy agent looped over the env": with_numpy},
        None,
        same_mean,
        rounds=3,
    )
