"""The agents, and what it takes to write your own."""

from wishful_gym.agents.bandits import UCB, ThompsonSampling
from wishful_gym.agents.base import Agent
from wishful_gym.agents.choice_rules import MaxExpectedUtility, RandomAction, RandomUtility
from wishful_gym.agents.choosing import greedy, normalise, softmax
from wishful_gym.agents.learner import Learner
from wishful_gym.agents.parameters import constant, option, parameter, table
from wishful_gym.agents.planner import Planner
from wishful_gym.agents.policies import FixedPolicy, UniformRandom
from wishful_gym.agents.q_learning import QLearning

__all__ = [
    "UCB",
    "Agent",
    "FixedPolicy",
    "Learner",
    "MaxExpectedUtility",
    "Planner",
    "QLearning",
    "RandomAction",
    "RandomUtility",
    "ThompsonSampling",
    "UniformRandom",
    "constant",
    "greedy",
    "normalise",
    "option",
    "parameter",
    "softmax",
    "table",
]
