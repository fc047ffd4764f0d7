"""Tree search against DeepMind's mctx, batched and jitted: a search for each year and job of the job market.

mctx gets the same market to sample and the same depth. It does no rollouts, so it does less in each simulation.
"""

import functools

import gymnasium as gym
import jax
import jax.numpy as jnp
import mctx
import numpy as np
from racing import race

import wishful_gym as wg

HORIZON = 5


@functools.partial(jax.jit, static_argnums=4)
def search_in_mctx(key, jobs, cumulative, rewards, simulations):
    even, nothing = jnp.zeros((len(jobs), 2)), jnp.zeros(len(jobs))

    def step(_, key, action, job):
        next_job = (cumulative[job, action, :-1] <= jax.random.uniform(key, (len(jobs), 1))).sum(axis=1)
        return mctx.RecurrentFnOutput(
            reward=rewards[job, action], discount=nothing + 1, prior_logits=even, value=nothing
        ), next_job

    root = mctx.RootFnOutput(prior_logits=even, value=nothing, embedding=jobs)
    return mctx.muzero_policy(None, key, root, step, simulations, max_depth=HORIZON).search_tree.node_visits[:, 0]


def race_budget(simulations, repeats):
    env = gym.make("JobMarket-v0")
    agent, mdp = wg.agents.TreeSearch(env, horizon=HORIZON, simulations=simulations), env.unwrapped.mdp
    jobs = jnp.tile(jnp.arange(5), 40 * repeats)
    tables = jnp.array(mdp.transitions.cumsum(axis=2)), jnp.array(mdp.rewards)
    race(
        f"{len(jobs):,} tree searches of {simulations} simulations",
        lambda: wg.search_return(agent, env, repeats=repeats),
        {"mctx": lambda: np.asarray(search_in_mctx(jax.random.key(0), jobs, *tables, simulations))},
        10,
        lambda ours, visits: ours.cost == agent.cost and (visits == simulations + 1).all(),
        rounds=3,
    )


def main():
    for simulations, repeats in ((8, 50), (32, 20), (256, 5)):
        race_budget(simulations, repeats)
