"""A planner, a choice rule, PPO and a loop of your own, on one TensorBoard chart. Needs the `rl` extra.

Give a number of steps for a shorter run: python examples/compare_in_tensorboard.py 40000
"""

import sys

import gymnasium as gym

import wishful_gym as wg
from wishful_gym.agents import QLearning

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 819_200
careers, folder = steps // 40, f"results/comparison-{steps}"

agents = [{"name": "Planner", "horizon": 5, "beliefs": "optimistic"}, "RandomUtility"]
agents.append({"name": "PPO", "total_timesteps": steps})
table = wg.sweep(worlds="JobMarket-v0", agents=agents, runs=50, episodes=careers, out=folder)
print(table[["agent", "method", "return", "gap"]])

env = gym.make("JobMarket-v0")
agent = QLearning(env, seed=0)
with wg.LogEpisodes(env, f"{folder}/tensorboard/my_own_loop", agent, window=2000) as env:
    for career in range(careers):
        observation, _ = env.reset(seed=None if career else 0)
        ended = False
        while not ended:
            action = agent.act(observation)
            next_observation, reward, terminated, truncated, _ = env.step(action)
            agent.step(observation, action, reward, next_observation, terminated, truncated)
            observation, ended = next_observation, terminated or truncated

print(f"Now run: tensorboard --logdir {folder}")
