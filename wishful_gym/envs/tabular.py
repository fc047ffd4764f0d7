"""Any MDP as an env."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from wishful_gym.envs.base import Scene, WorldEnv
from wishful_gym.envs.timeline import Timeline
from wishful_gym.envs.vector import WorldVectorEnv
from wishful_gym.mdp.model import MDP
from wishful_gym.world import Rule, TabularWorld


class RowsOnDemand(dict[int, tuple[list[float], list[Any]]]):
    """The rows of a tabular rule as Python lists, made on first use since a large MDP has many."""

    def __init__(self, tables: tuple[Any, ...] = (None, None, 0)) -> None:
        self.starts, self.outcomes, self.actions = tables

    def __missing__(self, row: int) -> tuple[list[float], list[Any]]:
        listed = self.outcomes[0, self.starts[row] : self.starts[row + 1]].tolist()
        steps = [(successor, reward, note, ends) for _, reward, note, successor, ends in listed]
        self[row] = [outcome[0] for outcome in listed], steps
        return self[row]

    def begin(self, model: int, chance: float) -> Any:
        cumulative, steps = self[len(self.starts) - 2]
        return steps[bisect_right(cumulative, chance)][0]

    def move(self, model: int, marks: Any, place: int, action: int, chance: float) -> Any:
        cumulative, steps = self[place * self.actions + action]
        return steps[bisect_right(cumulative, chance)]


class MDPEnv(WorldEnv):
    """An env that samples the very tables that it publishes as `mdp`."""

    @property
    def mdp(self) -> MDP:
        return self.world.mdp

    def python_rule(self, rule: Rule) -> tuple[Callable[..., Any], Callable[..., Any], Any]:
        return RowsOnDemand.begin, RowsOnDemand.move, RowsOnDemand(rule.tables)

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
