"""How the agents in data/format_2/later were brought up, and how their futures are told."""

import gymnasium as gym

WORLDS = {
    "TwoStepHybrid": "TwoStep-v0",
    "ProspectTheory": "Gambles-v0",
    "QLearning": "PairedBandit-v0",
    "TreeSearch": "JobMarket-v0",
    "ModelLearner": "ChangingJobMarket-v0",
}


def choices_of(agent, env_id, seed):
    """Let the agent take 30 steps, and return its actions."""
    env, actions = gym.make(env_id), []
    observation, _ = env.reset(seed=seed)
    for _ in range(30):
        actions.append(agent.act(observation))
        after, reward, terminated, truncated, info = env.step(actions[-1])
        agent.step(observation, actions[-1], reward, after, terminated, truncated, info)
        observation = after
    return "".join(map(str, actions))
