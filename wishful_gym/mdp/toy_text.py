"""Reading the table `P` that Gymnasium's toy-text envs publish."""

from typing import Any

import numpy as np

from wishful_gym.checks import Floats
from wishful_gym.mdp.outcomes import Outcomes, from_lists


def has_table(env: Any) -> bool:
    return hasattr(env, "P") and hasattr(env, "initial_state_distrib")


def read(env: Any) -> tuple[Outcomes, Floats, list[int]]:
    """Return the env's outcomes, its start distribution and its terminal states."""
    if not has_table(env):
        raise ValueError(f"no exact model: {type(env).__name__} publishes no `P` and `initial_state_distrib`")
    states, actions = range(int(env.observation_space.n)), range(int(env.action_space.n))
    rows = [[it for it in env.P[state][action] if it[0]] for state in states for action in actions]
    terminal = {int(successor) for row in rows for _, successor, _, ends in row if ends}

    # The table marks the transitions that end an episode, and an MDP marks states. The two agree unless
    # some episode can enter a terminal state and go on.
    reached = np.flatnonzero(env.initial_state_distrib).tolist()
    seen = set(reached)
    for state in reached:
        if state in terminal:
            raise ValueError(f"no exact model: entering state {state} ends some episodes and not others")
        for row in rows[state * len(actions) : (state + 1) * len(actions)]:
            new = {int(successor) for _, successor, _, ends in row if not ends} - seen
            seen |= new
            reached += new

    outcomes = from_lists(len(actions), [[outcome[:3] for outcome in row] for row in rows])
    return outcomes, env.initial_state_distrib, sorted(terminal)
