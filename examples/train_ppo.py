"""Train PPO in the job market, and compute its exact distance from the optimum. Needs the `rl` extra.

Give a number of steps for a shorter training: python examples/train_ppo.py 200000
"""

import sys
from pathlib import Path

import gymnasium as gym
from stable_baselines3 import PPO

import wishful_gym as wg

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 2_457_600

# The zoo's settings. Large batches let PPO see the rare jackpot behind quitting, and a career has no discount.
model = PPO(
    "MlpPolicy",
    wg.make_sb3_vec_env("JobMarket-v0", n_envs=1024),
    n_steps=40,
    batch_size=4096,
    n_epochs=2,
    gamma=1.0,
    gae_lambda=0.5,
    ent_coef=0.01,
    learning_rate=lambda remaining: 0.003 * max(0.0, remaining),
    seed=0,
    device="cpu",
).learn(steps)

env = gym.make("JobMarket-v0", reward_unit="dollars")
optimum = wg.solve(env).start_value
for name, deterministic in (("Sampling its actions", False), ("Taking its most likely action", True)):
    earned = wg.expected_return(model, env, deterministic=deterministic)
    print(f"{name}, PPO earns ${earned:,.0f}: {earned / optimum:.1%} of the optimum.")

Path("results").mkdir(exist_ok=True)
wg.plots.policy(wg.as_policy(model, env)).savefig("results/ppo_policy.png", dpi=150)
print("See results/ppo_policy.png")
