"""Checking an interrupted run before it goes on, and saying what was reused."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from wishful_gym.output.messages import say
from wishful_gym.sweeps.cells import Cell, Outcome
from wishful_gym.sweeps.store import Store
from wishful_gym.sweeps.summary import Score


def check_stored_cells(
    cells: Iterable[Cell], store: Store, score_all: Callable[[list[Cell]], Iterator[tuple[Cell, Outcome]]]
) -> None:
    """Score one stored cell of each pair of entries again, and distrust the user's code where it comes out otherwise.

    This finds changes that no source file shows, as in a data file. A training would take too long to repeat.
    """
    stored = [cell for cell in cells if cell.runs_users_code and store.peek(cell)]
    firsts: dict[tuple[int, int], Cell] = {}
    for cell in stored:
        if not cell.agent.is_trained:
            firsts.setdefault((cell.world.entry, cell.agent.entry), cell)

    changed_worlds, changed_agents = set(), set()
    for cell, outcome in score_all(list(firsts.values())):
        is_same = _is_same(outcome, store.peek(cell))
        say(f"Checked {cell}: it came out {'the same' if is_same else 'differently'}.")
        if not is_same and cell.world.users_code:
            changed_worlds.add(cell.world.entry)
        if not is_same and cell.agent.users_code:
            changed_agents.add(cell.agent.entry)
    # Last first: if this is interrupted too, the cells that were checked are still there to fail again.
    for cell in reversed(stored):
        if cell.world.entry in changed_worlds or cell.agent.entry in changed_agents:
            store.distrust(cell)


def report(store: Store) -> None:
    for verb, counts in (("Reused", store.reused), ("Scored again", store.passed_over)):
        for reason, count in counts.items():
            cells = "cell" if count == 1 else "cells"
            say(f"{verb} {count:,} stored {cells} {reason}.")


def _is_same(new: Outcome, old: Score | None) -> bool:
    if not (old and isinstance(new, Score) and new.samples.keys() == old.samples.keys()):
        return False
    # Another machine of a cluster may round the last digits otherwise.
    return all(
        values.shape == old.samples[name].shape
        and np.allclose(values, old.samples[name], rtol=1e-12, atol=0, equal_nan=True)
        for name, values in new.samples.items()
    )
