"""The line world of Belavkin (2005), in which rewards drop at random."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from wishful_gym import checks
from wishful_gym.envs.drawing import Bead, Timeline
from wishful_gym.envs.single import Scene, WorldEnv
from wishful_gym.envs.vector import WorldVectorEnv
from wishful_gym.mdp.model import MDP
from wishful_gym.mdp.outcomes import from_lists
from wishful_gym.worlds.world import Layout, Rule, World, state_seen

STAY, LEFT, RIGHT = 0, 1, 2
ACTIONS = ("stay", "left", "right")
PATTERNS = {"random": slice(None), "poor": slice(1, None, 2), "rich": slice(0, None, 2)}
MAX_SIZE, MAX_SIZE_SEEN, MAX_SIZE_EXACT = 100_000, 50, 10


def begin(tables: Any, model: int, chance: float) -> int:
    return int(chance * tables[0])


def move(tables: Any, model: int, lying: Any, cell: int, action: int, chance: float) -> tuple[int, float, float, bool]:
    """Perhaps drop a reward, then move and collect. The note says whether one appeared."""
    size, cells, rate, persist = tables
    appeared = chance < rate
    if appeared:
        # Below the rate, chance / rate is uniform again, and so can pick the cell.
        target = cells[int(chance / rate * len(cells))]
        lying[target] = 1
    cell += ((action == RIGHT) & (cell < size - 1)) - ((action == LEFT) & (cell > 0))
    reward = 1.0 * lying[cell]
    lying[cell] = 0
    if appeared and not persist:
        lying[target] = 0
    return cell, reward, 1.0 * appeared, False


class LineWorld(World):
    note = "appeared"
    notes_what_appeared = True

    def __init__(self, size: int, cells: list[int], rate: float, persist: bool, steps: int, shown: bool) -> None:
        reason = f'the agent cannot see the rewards; use observe="all", with a size up to {MAX_SIZE_EXACT}'
        super().__init__(Layout((size, *[2] * size * shown), 3, steps), reason, np.array([0.0, 1.0]))
        self.size, self.cells, self.rate, self.persist = size, cells, rate, persist

    @property
    def rule(self) -> Rule:
        return Rule(begin, move, (self.size, np.array(self.cells), self.rate, self.persist), self.size)

    @property
    def state_names(self) -> list[str]:
        return [f"cell {cell}" for cell in range(self.size)] if len(self.layout.shape) == 1 else super().state_names

    @property
    def action_names(self) -> list[str]:
        return list(ACTIONS)

    @property
    def has_mdp(self) -> bool:
        return len(self.layout.shape) > 1 and self.size <= MAX_SIZE_EXACT

    @property
    def mdp(self) -> MDP:
        return self._enumerated.lasting(self.layout.steps or 1) if self.has_mdp else super().mdp

    @cached_property
    def _enumerated(self) -> MDP:
        """Run the rule on every state and action, with one chance for each thing that can happen."""
        size, count, rate = self.size, len(self.cells), self.rate
        tables = (size, self.cells, rate, self.persist)
        chances = [(rate / count, rate * (index + 0.5) / count) for index in range(count)] + [(1 - rate, rate)]
        rows = []
        for cell, *lying, action in itertools.product(*map(range, self.layout.shape), range(len(ACTIONS))):
            row = []
            for probability, chance in chances:
                after = lying.copy()
                place, reward, _, _ = move(tables, 0, after, cell, action, chance)
                row.append((probability, state_seen(place, after, size), reward))
            rows.append(row)
        nothing_lying = np.arange(self.layout.states) % 2**size == 0
        return MDP(from_lists(len(ACTIONS), rows), steps=1, start=nothing_lying / size, action_names=ACTIONS)


class RewardWorldEnv(WorldEnv):
    """A line of cells between two walls, on which rewards drop.

    ## Observation
    `Discrete`: the agent's cell. With `observe="all"`, `MultiDiscrete`: the cell, then for each cell
    whether a reward lies there. That form publishes its exact MDP up to size 10.

    ## Actions and reward
    First, with probability `rate`, a reward drops on one of the pattern's cells; `info["appeared"]` is then 1.
    Next the agent stays (0), goes left (1) or goes right (2), and collects 1 if a reward lies where it ends.

    ## Episode end
    Truncated after `steps`.

    ## Arguments
    - `size`: the number of cells.
    - `pattern`: "random" (all cells), "poor" (the odd ones), "rich" (the even ones), or a list of cells.
    - `rate`: the chance that a reward drops in a step.
    - `persist`: whether a reward that is not collected stays.
    - `steps`: the length of an episode.
    - `observe`: "position" or "all".
    """

    def __init__(
        self,
        size: int = 5,
        pattern: str | Sequence[int] = "random",
        rate: float = 0.1,
        persist: bool = True,
        steps: int = 1000,
        observe: str = "position",
        render_mode: str | None = None,
    ) -> None:
        shown = checks.one_of("observe", observe, ["position", "all"]) == "all"
        size = checks.whole("size", size, 1, MAX_SIZE_SEEN if shown else MAX_SIZE)
        rate, persist = checks.number("rate", rate, 0, 1), checks.flag("persist", persist)
        steps = checks.whole("steps", steps, 1, checks.MAX_STEPS)
        self.cells = _cells(pattern, size)
        super().__init__(LineWorld(size, self.cells, rate, persist, steps, shown), render_mode)

    def timeline(self, scene: Scene) -> Timeline:
        plain, past = super().timeline(scene), scene.past
        return replace(
            plain,
            heading=f"Step {past.length} of {plain.steps}   Collected {past.total:.0f} of {past.notes:.0f}",
            label="cell {}".format,
            # A reward is collected where a step ends, so each bead shows the reward that came before it.
            beads=[
                Bead(step.place, "filled" if t and past.latest[t - 1].reward else "hollow")
                for t, step in enumerate(past.latest)
            ],
            prizes=[cell for cell, lying in enumerate(scene.marks) if lying],
            legend={"filled": "collected", "hollow": "found nothing", "now": "now", "prize": "reward lying"},
        )


def _cells(pattern: str | Sequence[int], size: int) -> list[int]:
    if isinstance(pattern, str):
        if checks.one_of("pattern", pattern, PATTERNS) != "random" and (size < 3 or size % 2 == 0):
            raise ValueError(f"the {pattern} pattern needs an odd size of 3 or more, not {size}")
        return list(range(size)[PATTERNS[pattern]])
    listed = pattern if np.ndim(pattern) == 1 else []
    cells = [checks.whole("a cell of the pattern", cell, 0, size - 1) for cell in listed]
    if not cells or len(set(cells)) < len(cells):
        raise ValueError(f"pattern must be a name or a list of different cells, not {pattern!r}")
    return cells


VectorEnv = partial(WorldVectorEnv, RewardWorldEnv)
