"""An MDP as a task: the one place where a table of transitions is sampled."""

from array import array
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from wishful_gym.compiled import Stream
from wishful_gym.core.checks import Floats, Ints, fits_in_memory
from wishful_gym.core.declared import Declared
from wishful_gym.core.fields import Array, constant, metric, table
from wishful_gym.mdp.model import MDP
from wishful_gym.worlds.task import Task


class Sampler(Declared):
    """A task or an agent that draws outcomes from an MDP's table."""

    # The members of a batch lie one after another, each with one more row, its last, which draws the first
    # state as if it were one more state with one action.
    # Tables are `array.array`s, which Python indexes three times as fast as NumPy's, and kernels as fast.
    _rows: int = constant()
    _actions_in_table: int = constant()
    _slices: int = constant()
    _guide: "array[int]" = constant()
    """For each row, and each equal slice of [0, 1), the first outcome that a draw in the slice can fall on."""
    _cumulative: "array[float]" = constant()
    _successors: "array[int]" = constant()
    _rewards: "array[float]" = constant()
    _ends: "array[Any]" = constant()

    def _tabulate(self, mdp: MDP) -> None:
        listed, openers = mdp.outcomes, np.flatnonzero(mdp.start)
        count, models = len(listed.successors) + len(openers), listed.models
        fits_in_memory(f"sampling from {mdp}", 128 * count * models)
        starts = np.append(listed.starts, count)
        opening = np.tile(mdp.start[openers, None], models)
        cumulative = _cumulative(np.concatenate([listed.probabilities, opening]), starts)
        successors = np.tile(np.append(listed.successors, openers)[:, None], models)

        self._rows, self._actions_in_table = len(starts) - 1, mdp.actions
        self._slices = 1 << int(np.log2(max(2**12, 2 * cumulative.size) / (self._rows * models) + 1))
        self._guide = _flat("I", _guide(cumulative, starts, self._slices))
        self._cumulative, self._successors = _flat("d", cumulative.T), _flat("I", successors.T)
        self._ends = _flat("B", mdp.terminal[successors].T)
        self._rewards = _flat("d", np.concatenate([listed.outcome_rewards, 0 * opening]).T)

    def _outcome(self, member: int, state: int, action: int, uniform: float) -> Any:
        """Return the row's first outcome whose cumulative probability exceeds a uniform draw."""
        row = member * self._rows + state * self._actions_in_table + action
        outcome = self._guide[row * self._slices + int(uniform * self._slices)]
        while self._cumulative[outcome] <= uniform:
            outcome += 1
        return outcome


class TableTask(Task, Sampler):
    """Samples the very MDP that it publishes. A subclass calls `follow` in its `prepare`."""

    mdp: MDP = constant()
    _amounts: "array[float]" = constant()
    """Each outcome's metrics, one after another."""
    _metrics: Floats = metric()
    _drawn: Floats = table("_drawn_size")
    _draws_members = False
    """Whether each episode is in a member of the batch that is drawn at random, and hidden."""

    def follow(self, mdp: MDP, *, clocked: bool = True, metrics: dict[str, Floats] | None = None) -> None:
        """Take on the MDP's rules. `metrics` names amounts for `info`, each of shape (states, actions)."""
        self.mdp, self.states, self.actions, self.steps, self.clocked = mdp, mdp.states, mdp.actions, mdp.steps, clocked
        self.state_names, self.action_names = mdp.state_names, mdp.action_names
        self._metric_names = list(metrics or ())
        self._members, self._drawn_size = mdp.outcomes.models, int(self._draws_members)

        self._tabulate(mdp)
        listed = mdp.outcomes
        amounts = np.zeros((listed.models, len(self._rewards) // listed.models, len(self._metric_names)))
        for index, amount in enumerate((metrics or {}).values()):
            amounts[:, : len(listed.rows), index] = np.ravel(amount)[listed.rows]
        self._amounts = _flat("d", amounts)

    def begin(self, rng: Stream) -> int:
        if self._draws_members:
            self._drawn[0] = rng.integers(self._members)
        return TableTask.move(self, self.states, 0, rng)[0]

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        member = int(self._drawn[0]) if self._draws_members else self._batch_member
        outcome = self._outcome(member, state, action, rng.random())
        for index in range(len(self._metrics)):
            self._metrics[index] = self._amounts[int(outcome) * len(self._metrics) + index]
        return self._successors[outcome], self._rewards[outcome], self._ends[outcome]

    def _checked(self, outcome: Any) -> tuple[int, float, bool]:
        if self._moves_by_table:  # which was checked when it was made
            return int(outcome[0]), float(outcome[1]), bool(outcome[2])
        return Task._checked(self, outcome)

    @property
    def _moves_by_table(self) -> bool:
        return not self._overrides("move")

    def as_mdp(self) -> MDP | None:
        return None if self._draws_members else self.mdp

    @property
    def _metric_entries(self) -> dict[str, int]:
        entries = super()._metric_entries
        first = entries.pop("_metrics")
        return {name: first + index for index, name in enumerate(self._metric_names)} | entries

    def _declared_arrays(self) -> dict[str, Array]:
        return super()._declared_arrays() | {"_metrics": Array("metric", (len(self._metric_names),))}


class SharedByCopies(dict[int, Any]):
    """A cache of what follows from a world's rules. A batch of copies of an env would otherwise each fill their own."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class RememberedSteps(SharedByCopies):
    """What `move` does in each row: the draws at which that changes, and between those its outcome and metrics.

    A row is filled when it is first reached, by calling `move`. Looking it up takes Python a third of the time.
    """

    def __init__(self, task: TableTask) -> None:
        self.task = task

    def __missing__(self, row: int) -> tuple[list[float], list[Any]]:
        task, bounds, steps = self.task._over(self.task._every_array.copy()), [0.0], []
        first = task._guide[row * task._slices]
        for upper in memoryview(task._cumulative)[first:]:
            if upper > bounds[-1]:
                rng: Any = SimpleNamespace(random=lambda: bounds[-1])
                outcome = task.move(row // task.actions, row % task.actions, rng)
                steps.append((outcome, {name: task._every_array.item(it) for name, it in task._metric_entries.items()}))
                bounds.append(upper)
            if upper == 1:
                break
        self[row] = bounds[1:], steps
        return bounds[1:], steps


def _cumulative(probabilities: Floats, starts: Ints) -> Floats:
    """Return running totals within each row, shape (outcomes, models)."""
    running = np.cumsum(np.concatenate([0 * probabilities[:1], probabilities]), axis=0)
    before = np.repeat(running[starts[:-1]], np.diff(starts), axis=0)
    after = np.repeat(running[starts[1:]], np.diff(starts), axis=0)
    # Dividing by the row's total makes it end at exactly 1, so no draw can fall beyond it.
    return np.asarray((running[1:] - before) / (after - before))


def _guide(cumulative: Floats, starts: Ints, slices: int) -> Ints:
    """Return, for each slice of each row of each model, how many outcomes end before the slice begins."""
    rows, models = len(starts) - 1, cumulative.shape[1]
    row = np.repeat(np.arange(rows), np.diff(starts))[:, None] + rows * np.arange(models)
    first_slice_beyond = row * slices + np.ceil(cumulative * slices).astype(int)
    return np.bincount(first_slice_beyond.ravel()).cumsum()


def _flat(code: str, values: Any) -> "array[Any]":
    return array(code, np.ascontiguousarray(values, code).tobytes())
