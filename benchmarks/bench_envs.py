"""Steps of single envs, vector envs and the Stable-Baselines3 VecEnv, with random actions."""

import contextlib
import operator
import os
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
from racing import absent, race

import wishful_gym as wg

SIZES = ((16, 2000), (256, 1000), (4096, 200), (65536, 41))  # envs, and steps in one timing


def single(env_id, steps):
    env = gym.make(env_id)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def run():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return run


def batched(envs, action_count, count, steps, dtype=np.int64):
    envs.reset()
    actions = list(np.random.default_rng(0).integers(action_count, size=(steps, count), dtype=dtype))

    def run():
        for action in actions:
            result = envs.step(action)
        return steps * len(result[1])

    return run


@contextlib.contextmanager
def gymnax():
    """Yield a function that asks gymnax, in an environment of its own, to step. None if it is missing."""
    python = os.environ.get("GYMNAX_PYTHON", "")
    if not Path(python).is_file():
        absent("Vector step", "gymnax", "GYMNAX_PYTHON names no interpreter")
        yield None
        return
    command = [python, Path(__file__).with_name("gymnax_worker.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as worker:

        def ask(count, steps):
            print(count, steps, file=worker.stdin)
            return int(worker.stdout.readline())

        yield ask


def vector_steps(env_ids, targets):
    """Race each world against the fastest peer. `targets` has one for each of `SIZES`."""
    try:
        import envpool
    except ImportError as error:
        envpool = absent("Vector step", "EnvPool", error)
    with gymnax() as ask_gymnax:
        for (count, steps), target in zip(SIZES, targets, strict=True):
            peers = {"CartPole-v1, native": batched(gym.make_vec("CartPole-v1", count), 2, count, steps)}
            if ask_gymnax:
                peers["gymnax FrozenLake"] = lambda count=count, steps=steps: ask_gymnax(count, steps)
            pool = envpool and envpool.make("FrozenLake-v1", env_type="gymnasium", num_envs=count)
            for index, env_id in enumerate(env_ids):
                envs = gym.make_vec(env_id, count)
                ours = batched(envs, envs.single_action_space.n, count, steps)
                # EnvPool takes seconds at the larger sizes, so there it runs in the first race only.
                also = (
                    {"EnvPool FrozenLake": batched(pool, 4, count, steps, np.int32)}
                    if pool and (count < 4096 or not index)
                    else {}
                )
                race(f"Vector step, {env_id}, {count:,} envs", ours, peers | also, target, operator.eq, steps, 5)


PAPER_WORLDS = list(wg.WORLDS)[:5]  # the classic tasks have their own group


def main():
    from stable_baselines3.common.env_util import make_vec_env

    for env_id in PAPER_WORLDS:
        peer = {"FrozenLake-v1": single("FrozenLake-v1", 10_000)}
        race(f"Single step, {env_id}", single(env_id, 10_000), peer, 5, operator.eq, 10_000, 15)
    vector_steps(PAPER_WORLDS, targets=(7, 7, 7, 7))
    for env_id in PAPER_WORLDS:
        ours, dummy = (batched(make(env_id, 64), 2, 64, 200) for make in (wg.make_sb3_vec_env, make_vec_env))
        race(f"SB3 `VecEnv` step, {env_id}, 64 envs", ours, {"`DummyVecEnv`": dummy}, None, operator.eq, 200)
