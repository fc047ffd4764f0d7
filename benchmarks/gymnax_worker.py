"""Steps gymnax's FrozenLake from Python on request. It runs apart, since gymnax pins an older Gymnasium."""

import functools
import sys

import gymnax
import jax
import numpy as np

env, parameters = gymnax.make("FrozenLake-misc")


@jax.jit
def step(key, states, actions):
    keys = jax.random.split(key, len(actions) + 1)
    observations, states, rewards, *ends = jax.vmap(env.step, (0, 0, 0, None))(keys[1:], states, actions, parameters)
    return keys[0], states, observations, rewards, ends[0]


@functools.cache
def prepared(count, steps):
    _, states = jax.vmap(env.reset, (0, None))(jax.random.split(jax.random.key(0), count), parameters)
    return states, list(np.random.default_rng(0).integers(4, size=(steps, count), dtype=np.int32))


for line in sys.stdin:
    (states, actions), key = prepared(*map(int, line.split())), jax.random.key(1)
    for action in actions:
        key, states, *outputs = step(key, states, action)
        observations, rewards, dones = map(np.asarray, outputs)
    print(len(actions) * len(rewards), flush=True)
