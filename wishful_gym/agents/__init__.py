"""The agents, and what it takes to write your own."""

from wishful_gym.agents.base import Agent
from wishful_gym.agents.choosing import greedy, normalise, rule_out, softmax
from wishful_gym.agents.learners.bandits import UCB, ThompsonSampling
from wishful_gym.agents.learners.base import Learner
from wishful_gym.agents.learners.choice_rules import MaxExpectedUtility, RandomAction, RandomUtility
from wishful_gym.agents.learners.q_learning import QLearning
from wishful_gym.agents.planners.base import BasePlanner
from wishful_gym.agents.planners.planner import Planner
from wishful_gym.agents.policies import FixedPolicy, UniformRandom
from wishful_gym.fields import constant, feature, feedback, metric, option, parameter, table

__all__ = [
    "UCB",
    "Agent",
    "BasePlanner",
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
    "feature",
    "feedback",
    "greedy",
    "metric",
    "normalise",
    "option",
    "parameter",
    "rule_out",
    "softmax",
    "table",
]
