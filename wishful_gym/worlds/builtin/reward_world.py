"""The line world of Belavkin (2005), in which rewards drop at random."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from wishful_gym.compiled import Stream
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.core.fields import constant, metric, option, parameter, table
from wishful_gym.mdp.model import MDP
from wishful_gym.mdp.outcomes import from_lists
from wishful_gym.worlds.pictures import Bead, Past, Timeline
from wishful_gym.worlds.screens import Option, Screen
from wishful_gym.worlds.task import Task

STAY, LEFT, RIGHT = 0, 1, 2
PATTERNS = {"random": slice(None), "poor": slice(1, None, 2), "rich": slice(0, None, 2)}
MAX_SIZE, MAX_SIZE_SEEN, MAX_SIZE_EXACT = 100_000, 50, 10


class RewardWorld(Task):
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

    size: int = parameter(5, 1, MAX_SIZE, whole=True)
    pattern: str | Sequence[int] = "random"
    rate: float = parameter(0.1, 0, 1)
    persist: bool = True
    steps: int = parameter(1000, 1, checks.MAX_STEPS, whole=True)
    observe: str = option("position", "all")

    actions, action_names = 3, ("stay", "left", "right")
    reward_values, share_of = (0.0, 1.0), "appeared"
    _published = ("cells",)
    _why_no_mdp = f'the agent cannot see the rewards; use observe="all", with a size up to {MAX_SIZE_EXACT}'

    cells: Ints = constant()
    lying: Floats = table("size")
    appeared: Floats = metric()

    def prepare(self) -> None:
        self.cells = np.array(_cells(self.pattern, self.size))
        self.shows_rewards = self.observe == "all"
        if self.shows_rewards:
            self.states = (checks.whole("size", self.size, 1, MAX_SIZE_SEEN), *[2] * self.size)
        else:
            self.states = self.size

    def begin(self, rng: Stream) -> int:
        return self.state_at(rng.integers(self.size))

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        drops = rng.random() < self.rate
        self.appeared[0] = drops
        if drops:
            target = self.cells[rng.integers(len(self.cells))]
            self.lying[target] = 1

        cell = state >> self.size if self.shows_rewards else state
        cell += (action == RIGHT) - (action == LEFT)
        cell += (cell < 0) - (cell == self.size)  # the walls
        reward = self.lying[cell]
        self.lying[cell] = 0
        if drops and not self.persist:
            self.lying[target] = 0
        return self.state_at(cell) if self.shows_rewards else cell, reward, False

    def state_at(self, cell: int) -> int:
        """Return the cell's number or, if rewards are shown, that followed by one bit for each cell."""
        state = cell
        if self.shows_rewards:
            for lying in self.lying:
                state = 2 * state + int(lying)
        return state

    def cell_of(self, state: int) -> int:
        return state >> self.size if self.shows_rewards else state

    def as_mdp(self) -> MDP | None:
        """Run `move` on every state and action, once for each thing that can happen."""
        if not self.shows_rewards or self.size > MAX_SIZE_EXACT:
            return None
        events = [(self.rate / len(self.cells), _rigged(0.0, index)) for index in range(len(self.cells))]
        events.append((1 - self.rate, _rigged(1.0, 0)))
        task, rows = copy.deepcopy(self), []
        for state, (_, *lying) in enumerate(itertools.product(*map(range, self.states))):
            for action in range(self.actions):
                row = []
                for probability, rng in events:
                    task.lying[:] = lying
                    next_state, reward, _ = task.move(state, action, rng)
                    row.append((probability, next_state, reward))
                rows.append(row)
        nothing_lying = np.arange(self.state_count) % 2**self.size == 0
        start = nothing_lying / self.size
        return MDP(from_lists(self.actions, rows), steps=self.steps, start=start, action_names=self.action_names)

    def revealed(self) -> tuple[Task, Ints] | None:
        if self.size > MAX_SIZE_EXACT:
            return None
        keywords: dict[str, Any] = self.parameters() | {"observe": "all"}
        twin = type(self)(**keywords)
        return twin, np.arange(twin.state_count) >> (0 if self.shows_rewards else self.size)

    def state_label(self, state: int) -> str:
        return super().state_label(state) if self.shows_rewards else f"cell {state}"

    def draw(self, past: Past) -> Timeline:
        # A reward is collected where a step ends, so each bead shows the reward that came before it.
        kinds = ["hollow", *("filled" if step.reward else "hollow" for step in past.latest)]
        appeared = past.metrics.get("appeared", 0)
        return replace(
            super().draw(past),
            heading=f"Step {past.length} of {self.steps}   Collected {past.total:.0f} of {appeared:.0f}",
            lanes=self.size,
            label="cell {}".format,
            beads=[Bead(self.cell_of(step.state), kind) for step, kind in zip(past.latest, kinds, strict=False)],
            now=self.cell_of(past.state),
            legend={"filled": "collected", "hollow": "found nothing", "now": "now", "prize": "reward lying"},
            prizes=np.flatnonzero(self.lying).tolist(),
            shows_secrets=not self.shows_rewards,
        )

    def instructions(self) -> str:
        hidden = "" if self.shows_rewards else " You cannot see them until you get there."
        return f"You are the dot in a row of cells. Collect the rewards that drop on them now and then.{hidden}"

    def screen(self, past: Past) -> Screen:
        here = self.cell_of(past.state)
        cells = range(self.size)[max(0, min(here - 4, self.size - 9)) :][:9]
        return Screen(
            heading=f"You are in cell {here + 1} of {self.size}",
            options=[Option(LEFT, "Left"), Option(STAY, "Stay"), Option(RIGHT, "Right")],
            outcome="You found a reward" if past.latest and past.latest[-1].reward else "You found nothing",
            total=f"Collected: {past.total:.0f}",
            tiles=["●" if it == here else "★" if self.shows_rewards and self.lying[it] else " " for it in cells],
            keeps_order=True,
        )


def _rigged(chance: float, index: int) -> Any:
    return SimpleNamespace(random=lambda: chance, integers=lambda _: index)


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
