"""One working life of an optimist who plans five years at a time."""

import gymnasium as gym

import wishful_gym as wg
from wishful_gym.agents import Planner

env = gym.make("JobMarket-v0", reward_unit="dollars", render_mode="ansi")
agent = Planner(env, horizon=5, beliefs="optimistic", slip=0.05, seed=0)

observation, info = env.reset(seed=0)
ended = False
while not ended:
    action = agent.act(observation)
    next_observation, reward, terminated, truncated, info = env.step(action)
    agent.step(observation, action, reward, next_observation, terminated, truncated)
    observation, ended = next_observation, terminated or truncated

print(env.render())
print(f"Over all possible lives, it can expect ${wg.expected_return(agent, env):,.0f}.")
