"""Backward induction: V_t(s) = max over a of r(s, a) + discount * E[V_t+1(s')]."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wishful_gym import checks
from wishful_gym.checks import TIE_TOLERANCE, Floats, Ints
from wishful_gym.mdp.backups import back_up
from wishful_gym.mdp.model import MDP
from wishful_gym.wrappers import Env


@dataclass(frozen=True)
class Solution:
    """The optimum of an MDP. Shapes follow any batch axis."""

    values: Floats
    """Shape (steps + 1, states): the best expected return from each time and state."""
    policy: Ints
    """Shape (steps, states): the best action, the lowest one where values are equal."""
    start_value: float | Floats
    """The best expected return of an episode."""


class Plan(NamedTuple):
    """What backward induction leaves, by time, with the models on the last axis."""

    values: Floats
    actions: Ints
    action_values: Floats


def solve(mdp: MDP | Env, *, discount: float = 1.0) -> Solution:
    """Return the optimal values and policy of an MDP, a batch of them, or an env that publishes its MDP."""
    mdp = mdp if isinstance(mdp, MDP) else MDP.from_env(mdp)
    plan = induct(mdp, mdp.steps, checks.number("discount", discount, 0, 1), keep_values=True)
    start_value = mdp.batch_first(mdp.start @ plan.values[0])[()]
    return Solution(mdp.batch_first(plan.values), mdp.batch_first(plan.actions), start_value)


def induct(
    mdp: MDP,
    steps: int,
    discount: float,
    *,
    leaf: Floats | float = 0.0,
    value_bias: float = 0.0,
    worst_case_weight: float = 0.0,
    keep_values: bool = False,
    keep_action_values: bool = False,
) -> Plan:
    """Plan `steps` ahead, valuing the state where the plan ends by `leaf`."""
    shape = (mdp.states, mdp.outcomes.models)
    per_entry = 4 + 8 * keep_values + 32 * mdp.actions * keep_action_values
    checks.fits_in_memory(f"a plan of {steps:,} steps for {mdp}", per_entry * steps * shape[0] * shape[1])
    plan = Plan(
        np.empty((steps + 1 if keep_values else 2, *shape)),
        np.empty((steps, *shape), np.int32),
        np.empty((steps if keep_action_values else 0, mdp.actions, *shape)),
    )
    plan.values[steps % len(plan.values)] = np.where(mdp.terminal[:, None], 0.0, leaf)
    tilts = None
    if value_bias:
        spread = mdp.reward_bounds[1] - mdp.reward_bounds[0]
        tilts = value_bias / np.where(spread > 0, spread, np.inf)
    cells = shape[0] * shape[1]
    rule = (plan.actions.reshape(-1, cells), plan.action_values.reshape(-1, mdp.actions, cells), worst_case_weight)
    back_up(mdp, take_the_best, rule, plan.values, steps, discount, tilts)
    return plan


def take_the_best(rule: Any, values: Floats, t: int, cell: int, out: Floats) -> None:
    actions, kept_values, worst_case_weight = rule
    chosen = actions[t, cell:]
    for lane in range(len(out)):
        out[lane], chosen[lane] = values[0, lane], 0
    for action in range(1, len(values)):
        for lane in range(len(out)):
            best, value = out[lane], values[action, lane]
            wins = value - best > TIE_TOLERANCE * abs(best)
            out[lane], chosen[lane] = max(best, value), max(chosen[lane], np.int32(action * wins))
    if worst_case_weight:
        for lane in range(len(out)):
            worst = values[0, lane]
            for action in range(1, len(values)):
                worst = min(worst, values[action, lane])
            out[lane] += worst_case_weight * (worst - out[lane])
    for action in range(len(values) if len(kept_values) else 0):
        for lane in range(len(out)):
            kept_values[t, action, cell + lane] = values[action, lane]
