"""A noisy policy that changes with time, and its exact value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wishful_gym.checks import Floats, Ints, fits_in_memory
from wishful_gym.mdp.backups import back_up
from wishful_gym.mdp.model import MDP


def slipped(probability: Any, slip: float, actions: int) -> Any:
    """Return an action's probability for one who, with probability `slip`, takes one of the others."""
    if actions == 1:
        return probability
    return (1 - slip) * probability + slip / (actions - 1) * (1 - probability)


@dataclass(frozen=True, eq=False)
class Policy:
    """At time t the agent means to follow `choices[pages[t]]`, and slips with probability `slip`.

    `choices` holds actions, shape (pages, states, models), or their probabilities, shape (pages, states,
    actions, models). An axis of states or models with one entry stands for all, and so does a single time.
    """

    choices: Any
    pages: Ints
    actions: int
    slip: float
    timed: bool = True

    @property
    def floor_and_scale(self) -> tuple[float, float]:
        """An action's probability is the floor plus the scale times its probability before slips."""
        never, always = (slipped(meant, self.slip, self.actions) for meant in (0.0, 1.0))
        return never, always - never

    def probabilities(self, times: Any, states: Any) -> Floats:
        """Return action probabilities at these times and states, shape (..., actions, models)."""
        meant = self.choices[self.pages[times % len(self.pages)], states % self.choices.shape[1]]
        if self.choices.ndim == 3:
            meant = meant[..., None, :] == np.arange(self.actions)[:, None]
        return np.asarray(slipped(1.0 * meant, self.slip, self.actions))


def intention(choices: Any, page: int, state: int, action: int, model: int) -> Any:
    """Return one entry of `Policy.probabilities` before slips. Kernels compile one branch or the other."""
    if choices.ndim == 3:
        return 1.0 if choices[page, state, model] == action else 0.0
    return choices[page, state, action, model]


def evaluate(mdp: MDP, policy: Policy, discount: float = 1.0) -> Floats:
    """Return the expected return of following the policy from each state, shape (states, models)."""
    choices, models = policy.choices, mdp.outcomes.models
    shape = (len(choices), mdp.states, *choices.shape[2:-1], models)
    if shape != choices.shape:
        fits_in_memory(f"a policy for each member of {mdp}", 8 * np.prod(shape, dtype=float))
        choices = np.broadcast_to(choices, shape).copy()
    values = np.zeros((2, mdp.states, models))
    rule = (choices, np.resize(policy.pages, mdp.steps), *policy.floor_and_scale)
    back_up(mdp, follow_the_policy, rule, values, mdp.steps, discount)
    return np.asarray(values[0])


def follow_the_policy(rule: Any, values: Floats, t: int, state: int, first: int, lanes: int, out: Floats) -> None:
    choices, pages, floor, scale = rule
    page = pages[t]
    for lane in range(lanes):
        out[first + lane] = 0.0
    for action in range(len(values)):
        for lane in range(lanes):
            probability = floor + scale * intention(choices, page, state, action, first + lane)
            out[first + lane] += probability * values[action, lane]
