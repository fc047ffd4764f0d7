"""Scoring a Stable-Baselines3 model, against `evaluate_policy` on as many envs as `wg.simulate` steps at once."""

import gymnasium as gym
import numpy as np
from racing import race, same_mean
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import wishful_gym as wg
from wishful_gym.simulation.model_loop import batch_size

CASES = {
    "PPO in JobMarket-v0": (PPO, "MlpPolicy", lambda: gym.make("JobMarket-v0")),
    "PPO in CartPole-v1": (PPO, "MlpPolicy", lambda: gym.make("CartPole-v1")),
    "RecurrentPPO in RewardWorld-v0": (RecurrentPPO, "MlpLstmPolicy", lambda: gym.make("RewardWorld-v0", steps=50)),
    "MaskablePPO in JobMarket-v0": (
        MaskablePPO,
        "MlpPolicy",
        lambda: ActionMasker(gym.make("JobMarket-v0"), lambda _: [True, True]),
    ),
}


def compare(name, kind, policy, make_env, episodes):
    count = batch_size(episodes)
    env, envs = make_env(), make_vec_env(make_env, count, seed=0)
    model, evaluate = kind(policy, env, seed=0), evaluate_masked if kind is MaskablePPO else evaluate_policy

    def theirs():
        return np.array(evaluate(model, envs, episodes, deterministic=False, return_episode_rewards=True)[0])

    def ours():
        return wg.simulate(model, env, runs=episodes).returns

    race(f"{episodes:,} episodes of {name}", ours, {f"`evaluate_policy`, {count} envs": theirs}, 2, same_mean, rounds=5)


def main():
    for name, case in CASES.items():
        for episodes in (64, 1024):
            compare(name, *case, episodes)
