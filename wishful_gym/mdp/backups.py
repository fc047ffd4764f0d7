"""The Bellman backup, which planning and exact evaluation share. They differ in how a state is settled."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wishful_gym import compiled
from wishful_gym.checks import Floats
from wishful_gym.mdp.model import MDP

# A loop named `lane` runs over this many models of a batch at a time: long enough to vectorise well, and
# short enough for their tables to stay in the cache through all steps.
LANES = 128


def look_ahead(table: Any, row: int, future: Floats, first: int, lanes: int, out: Floats) -> None:
    """Write r + discount * E[V(s')] for one (state, action) in each lane."""
    starts, successors, probabilities, rewards, discount, _ = table
    for lane in range(lanes):
        out[lane] = rewards[row, first + lane]
    for outcome in range(starts[row], starts[row + 1]):
        successor = successors[outcome]
        for lane in range(lanes):
            out[lane] += discount * probabilities[outcome, first + lane] * future[successor, first + lane]


def look_ahead_wishfully(table: Any, row: int, future: Floats, first: int, lanes: int, out: Floats) -> None:
    """Like `look_ahead`, with each outcome's probability multiplied by exp(tilt * its value)."""
    starts, successors, probabilities, rewards, discount, tilts = table
    for lane in range(lanes):
        model = first + lane
        peak, weights, total = -math.inf, 0.0, 0.0
        for outcome in range(starts[row], starts[row + 1]):
            weight = probabilities[outcome, model]
            if weight > 0:
                value = rewards[outcome, model] + discount * future[successors[outcome], model]
                # Weights are kept relative to the largest exponent so far, so none overflows.
                exponent = tilts[model] * value
                if exponent > peak:
                    shrink, peak = math.exp(peak - exponent), exponent
                    weights, total = weights * shrink, total * shrink
                else:
                    weight *= math.exp(exponent - peak)
                weights += weight
                total += weight * value
        out[lane] = total / weights


@functools.cache
def _kernel(look: Callable[..., None], settle: Callable[..., None], single: bool) -> compiled.Kernel:
    parts = compiled.Parts(f"{look.__name__}_{settle.__name__}_{single}", look=look, settle=settle)

    def backups(table: Any, rule: Any, values: Floats, action_values: Floats, box: Any) -> None:
        first_time, last_time, first_state, last_state, first_model, last_model = box
        actions = len(action_values)
        for block in range(first_model, last_model, LANES):
            # Constant for a single MDP, so that its loops over lanes compile to nothing.
            first = np.uint32(0 if single else block)
            lanes = 1 if single else min(LANES, last_model - block)
            for t in range(last_time - 1, first_time - 1, -1):
                now, future = values[t % len(values)], values[(t + 1) % len(values)]
                for state in range(np.uint32(first_state), np.uint32(last_state)):
                    for action in range(actions):
                        row = np.uint32(state * actions + action)
                        parts.look(table, row, future, first, lanes, action_values[action])
                    parts.settle(rule, action_values, t, state, first, lanes, now[state])

    return compiled.kernel(backups, parts)


def back_up(
    mdp: MDP,
    settle: Callable[..., None],
    rule: tuple[Any, ...],
    values: Floats,
    steps: int,
    discount: float,
    tilts: Floats | None = None,
) -> None:
    """Fill `values`, shape (kept, states, models), from time `steps` back to 0. Time t is in row t % kept.

    `settle(rule, action_values, t, state, first, lanes, out)` turns a state's action values into its value.
    """
    outcomes, states, models = mdp.outcomes, mdp.states, mdp.outcomes.models
    kernel = _kernel(look_ahead if tilts is None else look_ahead_wishfully, settle, models == 1)
    rewards = outcomes.expected_rewards if tilts is None else outcomes.outcome_rewards
    table = (outcomes.starts, outcomes.successors, outcomes.probabilities, rewards, discount, tilts)
    step_cost = (len(outcomes.successors) + 2 * states * mdp.actions) * (1 if tilts is None else 10)
    blank = np.empty((mdp.actions, min(models, LANES)))

    def run(table: Any, *box: int) -> None:
        kernel(table, rule, values, compiled.scratch(blank), box)

    def run_models(first_time: int, last_time: int, first: int, last: int) -> None:
        run(table, first_time, last_time, 0, states, first * LANES, min(last * LANES, models))

    def run_states(table: Any, t: int, first: int, last: int) -> None:
        run(table, t, t + 1, first, last, 0, 1)

    if models > 1 or step_cost < 100_000:
        block_cost = step_cost * blank.shape[1]
        stretch = max(1, 100_000_000 // block_cost)  # steps between two chances to hear Ctrl-C
        for last_time in range(steps, 0, -stretch):
            work = functools.partial(run_models, max(0, last_time - stretch), last_time)
            compiled.in_parallel(work, -(-models // LANES), block_cost * min(steps, stretch))
        return

    dense = tilts is None and len(outcomes.successors) > states * mdp.actions * states / 3
    no_successors = np.zeros_like(outcomes.starts)
    for t in reversed(range(steps)):
        if dense:  # BLAS takes the expectation, and leaves the kernel rows with nothing but a reward
            expected = mdp.transitions.reshape(-1, states) @ values[(t + 1) % len(values), :, 0]
            run_states((no_successors, *table[1:3], rewards + discount * expected[:, None], *table[4:]), t, 0, states)
        else:
            compiled.in_parallel(functools.partial(run_states, table, t), states, step_cost / states)
