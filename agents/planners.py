"""Planners in the job market: what each belief and horizon earns, exactly."""

import gymnasium as gym

import wishful_gym as wg
from wishful_gym.agents import Planner

env = gym.make("JobMarket-v0", reward_unit="dollars")
print(f"The optimum is ${wg.expected_return(Planner(env), env):,.0f}.")
for horizon in (2, 5, 40):
    for beliefs in ("pessimistic", "realistic", "optimistic", "highly_optimistic"):
        earned = wg.expected_return(Planner(env, horizon=horizon, beliefs=beliefs), env)
        print(f"horizon {horizon:2}, {beliefs:17} ${earned:9,.0f}")
