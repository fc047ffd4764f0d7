"""One life of a learner that chooses by chance, on a line where rewards drop on two cells of five."""

import gymnasium as gym

import wishful_gym as wg
from wishful_gym.agents import RandomUtility

env = gym.make("RewardWorld-v0", pattern="poor", render_mode="ansi")
agent = RandomUtility(env, seed=0)

observation, info = env.reset(seed=0)
ended = False
while not ended:
    action = agent.act(observation)
    next_observation, reward, terminated, truncated, info = env.step(action)
    agent.step(observation, action, reward, next_observation, terminated, truncated)
    observation, ended = next_observation, terminated or truncated

print(env.render())
print(f"Its memory holds {agent.mutual_information():.3f} nats.")
agent.forget()
print(f"Over 1,000 lives, it collects {wg.simulate(agent, env).share.mean():.1%} of the rewards that appear.")
