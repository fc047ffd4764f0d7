"""An MDP as a rule: tables from which one chance in [0, 1) picks the outcome of a step."""

from typing import Any

import numpy as np

from wishful_gym.checks import Floats, fits_in_memory
from wishful_gym.mdp.model import MDP

OUTCOME = np.dtype(
    [("cumulative", "f8"), ("reward", "f8"), ("note", "f8"), ("successor", "u4"), ("ends", "?")], align=True
)


def tables(mdp: MDP, row_notes: Floats | None = None) -> tuple[Any, ...]:
    """Return (guide, outcomes, actions, rows in a model, slices in a row).

    The models follow one another, each with one more row, its last, which draws the first state. The guide cuts
    [0, 1) into equal slices and holds the first outcome of each, so that most chances need no search.
    """
    table, openers = mdp.outcomes, np.flatnonzero(mdp.start)
    count, models = len(table.successors), table.models
    fits_in_memory(f"sampling from {mdp}", 4 * OUTCOME.itemsize * (count + len(openers)) * models)
    starts = np.append(table.starts, count + len(openers))
    outcomes = np.zeros((models, starts[-1]), OUTCOME)
    outcomes["successor"] = successors = np.append(table.successors, openers)
    outcomes["ends"] = mdp.terminal[successors]
    outcomes["reward"][:, :count] = table.outcome_rewards.T
    outcomes["note"][:, :count] = table.outcome_rewards.T if row_notes is None else row_notes.flat[table.rows]

    opening = np.broadcast_to(mdp.start[openers, None], (len(openers), models))
    running = np.cumsum(np.concatenate([np.zeros((1, models)), table.probabilities, opening]), axis=0)
    before, after = (np.repeat(running[edge], np.diff(starts), axis=0) for edge in (starts[:-1], starts[1:]))
    # Dividing by the row's total makes it end at exactly 1, so no chance can fall beyond it.
    outcomes["cumulative"] = cumulative = ((running[1:] - before) / (after - before)).T

    rows = len(starts) - 1
    slices = 1 << min(8, int(np.log2(max(2**14, 2 * outcomes.size) / (rows * models))))
    row_of = np.repeat(np.arange(rows), np.diff(starts)) + rows * np.arange(models)[:, None]
    # Each row has one more entry than slices: its end.
    passed_by = (row_of * (slices + 1) + np.ceil(cumulative * slices).astype(int)).ravel()
    guide = np.bincount(passed_by).cumsum().astype(np.uint32)
    return guide, outcomes.ravel(), mdp.actions, rows, slices


def pick(tables: Any, row: int, chance: float) -> Any:
    """Return the row's first outcome whose cumulative probability exceeds the chance."""
    guide, outcomes, _, _, slices = tables
    piece = np.uint32(row * (slices + 1) + int(chance * slices))
    low = guide[piece]
    if outcomes[low].cumulative <= chance:
        high = guide[piece + 1]
        while low < high:
            middle = np.uint32((low + high) >> 1)
            if outcomes[middle].cumulative > chance:
                high = middle
            else:
                low = np.uint32(middle + 1)
    return outcomes[low]


def begin(tables: Any, model: int, chance: float) -> int:
    return int(pick(tables, (model + 1) * tables[3] - 1, chance).successor)


def move(tables: Any, model: int, marks: Any, place: int, action: int, chance: float) -> tuple[int, float, float, bool]:
    outcome = pick(tables, model * tables[3] + place * tables[2] + action, chance)
    return int(outcome.successor), outcome.reward, outcome.note, outcome.ends
