"""The three choice rules and their rivals in the poor reward world, over 1,000 lives each."""

import gymnasium as gym

import wishful_gym as wg
from wishful_gym.agents import UCB, MaxExpectedUtility, QLearning, RandomAction, RandomUtility, ThompsonSampling

env = gym.make("RewardWorld-v0", pattern="poor")
for kind in (MaxExpectedUtility, RandomUtility, RandomAction, QLearning, UCB, ThompsonSampling):
    result = wg.simulate(kind(env), env, runs=1_000, seed=0)
    low, high = result.interval
    print(f"{kind.__name__:18} collects {result.mean:.1f} rewards (95% interval {low:.1f} to {high:.1f})")
