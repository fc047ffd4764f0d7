import gymnasium as gym
import numpy as np
import pytest
from plain import assert_mean, episode
from quantecon.markov import DiscreteDP, backward_induction

import wishful_gym as wg
from wishful_gym.agents import Planner, QLearning

ENVS = [
    ("FrozenLake-v1", {}),
    (gym.envs.registration.get_env_id(None, "Taxi", gym.envs.registration.find_highest_version(None, "Taxi")), {}),
    ("CliffWalking-v1", {"max_episode_steps": 30}),
    ("CliffWalking-v1", {"max_episode_steps": 30, "is_slippery": True}),
]


@pytest.mark.filterwarnings("ignore:infinite horizon")
@pytest.mark.parametrize(("name", "keywords"), ENVS)
def test_values_equal_quantecon_and_real_episodes(name, keywords):
    env = gym.make(name, **keywords)
    states, actions = env.observation_space.n, env.action_space.n
    transitions, rewards = np.zeros((states + 1, actions, states + 1)), np.zeros((states + 1, actions))
    transitions[-1, :, -1] = 1
    for state, action in np.ndindex(states, actions):
        for probability, after, reward, ends in env.unwrapped.P[state][action]:
            transitions[state, action, -1 if ends else after] += probability
            rewards[state, action] += probability * reward
    values, _ = backward_induction(DiscreteDP(rewards, transitions, 1), env.spec.max_episode_steps)
    optimum = env.unwrapped.initial_state_distrib @ values[0, :-1]
    assert wg.solve(wg.MDP.from_env(env)).start_value == pytest.approx(optimum, abs=1e-9)

    agent = Planner(env, slip=0.05, seed=0)
    exact = wg.expected_return(agent, env)
    assert_mean([sum(episode(env, agent, seed)[1]) for seed in range(600)], exact)
    assert_mean(wg.simulate(agent, env, runs=20_000).returns, exact)


def test_an_env_without_a_time_limit_needs_steps():
    env = gym.make("CliffWalking-v1")
    with pytest.raises(ValueError, match="steps="):
        Planner(env)
    agent = Planner(wg.MDP.from_env(env, steps=20))
    assert sum(episode(env, agent, 0)[1]) == wg.expected_return(agent, env) == -13
    assert wg.simulate(QLearning(env), env, runs=2).mean < -13


def test_back_out_as_an_env():
    mdp = wg.MDP.from_env(gym.make("FrozenLake-v1"))
    env, agent = gym.make("Tabular-v0", mdp=mdp), Planner(mdp)
    assert_mean([sum(episode(env, agent, seed)[1]) for seed in range(1000)], wg.solve(mdp).start_value)


def test_tables_that_do_not_tell_the_whole_story_are_refused():
    with pytest.raises(ValueError, match="fickle"):
        wg.MDP.from_env(gym.make(ENVS[1][0], fickle_passenger=True))
    with pytest.raises(ValueError, match="publishes no"):
        wg.MDP.from_env(gym.make("CartPole-v1"))
    env = gym.make("FrozenLake-v1", is_slippery=False)
    env.unwrapped.P[0][2] = [(1.0, 1, 0.0, True)]
    with pytest.raises(ValueError, match="ends some episodes and not others"):
        wg.MDP.from_env(env)


def test_an_env_may_have_a_world_of_its_own():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.world = ["SF", "FG"]
    assert wg.MDP.from_env(env).states == 16
