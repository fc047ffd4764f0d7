"""Train a network of your own by REINFORCE, in the style of CleanRL, and score it exactly as it learns.

`wg.as_policy` needs only a function from observations to probabilities, so TorchRL and JAX go the same way.
"""

import gymnasium as gym
import torch

import wishful_gym as wg

env, envs = gym.make("Tabular-v0"), gym.make_vec("Tabular-v0", num_envs=256)
states, times = env.observation_space.nvec.tolist()
torch.manual_seed(0)
actor = torch.nn.Sequential(torch.nn.Linear(states + 1, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2))
optimiser = torch.optim.Adam(actor.parameters(), lr=0.02)


def probabilities(observations):
    state, time = torch.as_tensor(observations).T
    inputs = torch.column_stack([torch.nn.functional.one_hot(state, states), time / times])
    return actor(inputs).softmax(dim=1)


print(f"the optimum: {wg.solve(env).start_value:.3f}")
for update in range(41):
    if update % 10 == 0:
        exact = wg.expected_return(wg.as_policy(probabilities, env), env)
        print(f"after {update:2} updates: {exact:.3f}")

    observations, _ = envs.reset(seed=update * envs.num_envs)
    returns, log_probabilities = 0, 0
    for _ in range(times - 1):
        choices = torch.distributions.Categorical(probabilities(observations))
        actions = choices.sample()
        observations, rewards, *_ = envs.step(actions.numpy())
        returns += torch.as_tensor(rewards)
        log_probabilities += choices.log_prob(actions)
    optimiser.zero_grad()
    (-(returns - returns.mean()) * log_probabilities).mean().backward()
    optimiser.step()
