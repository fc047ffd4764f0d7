"""The agents, and what it takes to write your own."""

from wishful_gym.agents.base import Agent
from wishful_gym.agents.learners.bandits import UCB, ThompsonSampling
from wishful_gym.agents.learners.base import Learner
from wishful_gym.agents.learners.choice_rules import MaxExpectedUtility, RandomAction, RandomUtility
from wishful_gym.agents.learners.choosing import greedy, normalise, softmax
from wishful_gym.agents.learners.q_learning import QLearning
from wishful_gym.agents.planners.planner import Planner
from wishful_gym.agents.policies import FixedPolicy, UniformRandom
from wishful_gym.fields import constant, option, parameter, table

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
