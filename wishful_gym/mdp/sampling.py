"""An MDP as a rule: tables from which one chance in [0, 1) picks the outcome of a step."""

from typing import Any

import numpy as np

from wishful_gym.checks import Floats, fits_in_memory
from wishful_gym.mdp.model import MDP

OUTCOME = np.dtype(
    [("cumulative", "f8"), ("reward", "f8"), ("note", "f8"), ("successor", "u4"), ("ends", "?")], align=True
)


def tables(mdp: MDP, row_notes: Floats | None = None) -> tuple[Any, ...]:
    """Return (starts, outcomes, actions). One more row, after the MDP's own, draws the first state."""
    table, openers = mdp.outcomes, np.flatnonzero(mdp.start)
    count = len(table.successors)
    fits_in_memory(f"sampling from {mdp}", 2 * OUTCOME.itemsize * (count + len(openers)) * table.models)
    starts = np.append(table.starts, count + len(openers)).astype(np.uint32)
    outcomes = np.zeros((table.models, starts[-1]), OUTCOME)
    outcomes["successor"] = successors = np.append(table.successors, openers)
    outcomes["ends"] = mdp.terminal[successors]
    outcomes["reward"][:, :count] = table.outcome_rewards.T
    outcomes["note"][:, :count] = table.outcome_rewards.T if row_notes is None else row_notes.flat[table.rows]

    opening = np.broadcast_to(mdp.start[openers, None], (len(openers), table.models))
    running = np.cumsum(np.concatenate([np.zeros((1, table.models)), table.probabilities, opening]), axis=0)
    before, after = (np.repeat(running[edge], np.diff(starts), axis=0) for edge in (starts[:-1], starts[1:]))
    # Dividing by the row's total makes it end at exactly 1, so no chance can fall beyond it.
    outcomes["cumulative"] = ((running[1:] - before) / (after - before)).T
    return starts, outcomes, mdp.actions


def pick(tables: Any, model: int, row: int, chance: float) -> Any:
    """Return the row's first outcome whose cumulative probability exceeds the chance."""
    starts, outcomes, _ = tables
    low, high = starts[np.uint32(row)], np.uint32(starts[np.uint32(row + 1)] - 1)
    while low < high:
        middle = np.uint32((low + high) >> 1)
        if outcomes[model, middle].cumulative > chance:
            high = middle
        else:
            low = np.uint32(middle + 1)
    return outcomes[model, low]


def begin(tables: Any, model: int, chance: float) -> int:
    return int(pick(tables, model, len(tables[0]) - 2, chance).successor)


def move(
    tables: Any, model: int, marks: Any, place: int, action: int, chance: float
) -> tuple[int, float, float, bool]:
    outcome = pick(tables, model, place * tables[2] + action, chance)
    return int(outcome.successor), outcome.reward, outcome.note, outcome.ends
