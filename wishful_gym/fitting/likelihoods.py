"""How likely a participant's choices are under a model, by stepping the agent through them in Python."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from wishful_gym.agents.choosing import check_probabilities
from wishful_gym.agents.policies import PolicyAgent
from wishful_gym.checks import Floats
from wishful_gym.declared import MistakeError
from wishful_gym.fitting.models import Model
from wishful_gym.simulation.exact import can_be_scored_exactly
from wishful_gym.trials.trials import Trials
from wishful_gym.worlds.world import world_of

FLOOR = 1e-300  # keeps the optimiser's objective finite where a choice is impossible
NUDGE = 1e-7
NO_GRADIENT = np.zeros(0)
Objective = Callable[[Floats, Floats], float]


class Likelihood:
    """This works for any agent."""

    is_compiled = False

    def __init__(self, model: Model, data: Trials) -> None:
        self.model, self.env, self.shown = model, data.env, data.shown
        self.layout = world_of(data.env).layout

    def probabilities(self, values: dict[str, float], choices: np.ndarray) -> Floats:
        """Return the probability of each action before each choice, shape (choices, actions)."""
        agent = self.model.build(self.env, values)
        if can_be_scored_exactly(agent) and "offered" not in self.layout.feature_entries:
            return policy_probabilities(agent, choices)
        rows = np.zeros((len(choices), self.layout.actions))
        takes_info = hasattr(agent, "step") and "info" in inspect.signature(agent.step).parameters
        for index, choice in enumerate(choices):
            if index and choice["starts_block"]:
                agent = self.model.build(self.env, values)
            rows[index] = self._meet(agent, choice, takes_info)
        return rows

    def loss(self, values: dict[str, float], choices: np.ndarray) -> float:
        """Return the negative log-likelihood."""
        return -float(log_likelihoods(self.probabilities(values, choices), choices, FLOOR).sum())

    def objective(self, choices: np.ndarray) -> Objective:
        """Return (positions, gradient) -> the loss. It fills `gradient`, which may be empty."""

        def with_gradient(positions: Floats, gradient: Floats) -> float:
            here = self.loss(self.model.values(positions), choices)
            for index in range(len(gradient)):
                step, nudged = -NUDGE if positions[index] > 0.5 else NUDGE, positions.copy()
                nudged[index] += step
                gradient[index] = (self.loss(self.model.values(nudged), choices) - here) / step
            return here

        return with_gradient

    def _meet(self, agent: Any, choice: np.void, takes_info: bool) -> Floats:
        """Return the agent's probabilities at one choice, and let it learn from what followed."""
        layout, t = self.layout, int(choice["t"])
        features, feedback = np.split(self.shown[choice["row"]], [layout.feature_count])
        observation = layout.observation(choice["state"], t, features)
        if hasattr(agent, "is_newborn") and hasattr(agent, "clock"):  # one of ours, which missed trials must not delay
            agent.clock = [t]
        probabilities = np.asarray(agent.action_probabilities(observation), float)
        try:
            check_probabilities(probabilities, "action_probabilities")
        except MistakeError as mistake:
            raise mistake.naming(agent) from None
        if hasattr(agent, "step") and choice["teaches"]:
            terminated = bool(choice["terminated"])
            outcome = (
                int(choice["action"]),
                float(choice["reward"]),
                layout.observation(choice["next_state"], t + 1, features),
            )
            extras = {"info": layout.feedback_as_info(feedback)} if takes_info else {}
            agent.step(observation, *outcome, terminated, bool(choice["ends_episode"]) and not terminated, **extras)
        return probabilities


def policy_probabilities(agent: PolicyAgent, choices: np.ndarray) -> Floats:
    steps = agent.world.layout.steps
    if agent.policy.timed and steps and (late := choices["t"] >= steps).any():
        raise ValueError(
            f"row {choices['line'][late][0]} is step {choices['t'][late][0]} of an episode that lasts {steps}:"
            " mark episodes with a column `episode` or `block`, or give the env with its true length"
        )
    return agent.policy.probabilities(choices["t"], choices["state"])[..., 0]


def log_likelihoods(probabilities: Floats, choices: np.ndarray, floor: float = 0.0) -> Floats:
    """Return each choice's log-likelihood, which is 0 if it is not scored."""
    given = np.maximum(probabilities[np.arange(len(choices)), choices["action"]], floor)
    with np.errstate(divide="ignore"):
        return np.where(choices["is_scored"], np.log(given), 0.0)
