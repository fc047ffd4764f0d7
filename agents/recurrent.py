"""Train RecurrentPPO in three tasks that need memory, and plot its signature beside the standard model's.

python agents/recurrent.py           # two minutes for each task; needs sb3-contrib
python agents/recurrent.py 4096 TwoStep-v0   # a glance: so many steps, in one task
"""

import sys
import time
from pathlib import Path

import gymnasium as gym
import torch
from sb3_contrib import RecurrentPPO

import wishful_gym as wg

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000
RUNS = min(500, STEPS // 500)
TASKS = {"TwoStep-v0": {}, "RestlessBandit-v0": {"reward_unit": "top_payoff"}, "ChangingJobMarket-v0": {}}

torch.set_num_threads(1)
Path("results").mkdir(exist_ok=True)
for env_id in sys.argv[2:] or TASKS:
    keywords = TASKS[env_id] | {"last_step": True}
    envs = wg.make_sb3_vec_env(env_id, 64, seed=0, **keywords)
    network = {"lstm_hidden_size": 48, "net_arch": [], "shared_lstm": True, "enable_critic_lstm": False}
    settings = {"n_steps": 32, "batch_size": 1024, "n_epochs": 3, "gamma": 0.9, "learning_rate": 0.003}
    settings["ent_coef"] = 0.01
    began = time.perf_counter()
    model = RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs=network, seed=0, **settings).learn(STEPS)
    seconds = time.perf_counter() - began

    env, usual = gym.make(env_id, **keywords), gym.make(env_id)
    result = wg.simulate(model, env, runs=RUNS, record=True)
    low, high = wg.simulate(wg.agents.UniformRandom(env), env, runs=100_000).mean, wg.ceiling(env)
    score, margin = (result.mean - low) / (high - low), (result.interval[1] - result.mean) / (high - low)
    print(f"{env_id}: score {score:.3f} ± {margin:.3f} after {STEPS:,} steps in {seconds:.0f} s")

    name = usual.unwrapped.task.standard_models[0]
    standard = wg.simulate(getattr(wg.agents, name)(usual), usual, runs=RUNS, record=True)
    table = wg.signature({"RecurrentPPO": result, name: standard})
    print(table.round(3).to_string(index=False))
    wg.plots.signature(table).savefig(picture := f"results/recurrent-{env_id}.png", dpi=90)
    print(f"Picture: {picture}")
