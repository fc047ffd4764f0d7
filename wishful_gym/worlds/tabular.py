"""Any MDP as an env."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from operator import index
from typing import Any

from wishful_gym.checks import Immutable
from wishful_gym.envs.drawing import Timeline
from wishful_gym.envs.single import Scene, Step, WorldEnv
from wishful_gym.envs.vector import WorldVectorEnv
from wishful_gym.mdp.model import MDP
from wishful_gym.worlds.world import TabularWorld

Row = tuple[list[float], list[tuple[int, float, float, bool]]]


class Options(Immutable, dict[int, dict[int, Row]]):
    """For each state and action, a row of the rule's tables as Python lists, made when it is first reached."""

    def __init__(self, tables: tuple[Any, ...] = (None,) * 5) -> None:
        self.guide, self.outcomes, self.actions, rows, self.slices = tables
        self.opening = self.row(rows - 1) if rows else ([], [])

    def row(self, row: int) -> Row:
        first, last = self.guide[row * (self.slices + 1) :: self.slices][:2]
        listed = self.outcomes[first:last].tolist()
        steps = [(successor, reward, note, ends) for _, reward, note, successor, ends in listed]
        return [outcome[0] for outcome in listed], steps

    def __missing__(self, state: int) -> dict[int, Row]:
        self[state] = {action: self.row(state * self.actions + action) for action in range(self.actions)}
        return self[state]


class MDPEnv(WorldEnv):
    """An env that samples the very tables that it publishes as `mdp`."""

    @property
    def mdp(self) -> MDP:
        return self.world.mdp

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before = self._place
        try:
            cumulative, outcomes = self._tables[before][index(action)] if self._running else self._refuse(action)
        except (KeyError, TypeError):
            self._refuse(action)
        chance = (self._chances or self._more_chances()).pop()
        place, reward, note, ended = outcomes[bisect_right(cumulative, chance)]
        self._place, self._t = place, (t := self._t + 1)
        if ended or t >= self._eventful_from:
            return self._conclude(Step(before, action, reward, note), ended)
        info = {self._note: note} if self._note else {}
        if not self._clocked:
            return place, reward, False, False, info
        observation = (self._blanks or self._more_blanks()).pop()
        observation[0], observation[1] = place, t
        return observation, reward, False, False, info

    def _tables_for_python(self) -> Options:
        return Options(self.rule.tables)

    def _begin(self, chance: float) -> None:
        cumulative, outcomes = self._tables.opening
        self._place = outcomes[bisect_right(cumulative, chance)][0]

    def timeline(self, scene: Scene) -> Timeline:
        return replace(super().timeline(scene), label=self.mdp.state_label)


def river() -> MDP:
    """Return a small MDP: drift to a puddle that pays a little, or swim against the current to a lot."""
    drift = [[1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]
    swim = [[0.4, 0.6, 0, 0], [0.1, 0.5, 0.4, 0], [0, 0.1, 0.5, 0.4], [0, 0, 0.4, 0.6]]
    return MDP(
        list(zip(drift, swim, strict=True)),
        [[0.1, 0], [0, 0], [0, 0], [0, 1]],
        steps=20,
        state_names=["puddle", "shallows", "rapids", "spring"],
        action_names=["drift", "swim"],
    )


class TabularEnv(MDPEnv):
    """Any finite MDP as a Gymnasium env.

    ## Observation
    `MultiDiscrete`: the state, and the number of steps taken.

    ## Actions and reward
    The MDP's own.

    ## Episode end
    Terminated in a terminal state, or after the MDP's `steps`.

    ## Arguments
    - `mdp`: an `MDP`, or its constructor's keywords as a dict. By default, a river of four states.
    """

    def __init__(self, mdp: MDP | Mapping[str, Any] | None = None, render_mode: str | None = None) -> None:
        if isinstance(mdp, Mapping):
            mdp = MDP.from_dict(mdp)
        if not isinstance(mdp, MDP | None):
            raise TypeError(f"mdp must be an MDP, not a {type(mdp).__name__}; see MDP.from_env")
        super().__init__(TabularWorld(mdp or river()), render_mode)


VectorEnv = partial(WorldVectorEnv, TabularEnv)
