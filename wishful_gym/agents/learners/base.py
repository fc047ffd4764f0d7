"""Agents that learn. Each is two plain methods, from which every compiled loop is built."""

import copy
import math
from typing import Any, Self

import numpy as np

from wishful_gym import checks, compiled
from wishful_gym.agents.base import Agent, Mind
from wishful_gym.agents.form import Calls, form_of
from wishful_gym.agents.policies import FixedPolicy
from wishful_gym.checks import MAX_MAGNITUDE, Floats
from wishful_gym.fields import SLIP_RANGE, parameter, parameters_of
from wishful_gym.worlds.world import checked_action


class Learner(Agent):
    """An agent that learns from what it sees, without the clock. Subclass it to write your own.

    Declare numbers with `parameter` and memory with `table`, then define `probabilities` and `update`.
    Those methods are compiled, with `self` holding only the declared fields, `states` and `actions`.
    If Numba cannot compile them, they run as ordinary Python.

    Args:
        slip: the chance of taking one of the other actions instead.
    """

    slip: float = parameter(0.0, 0, 1, fit_range=SLIP_RANGE, free=False)

    def begin(self) -> None:
        """Fill any table that does not start at zero."""

    def probabilities(self, state: int, out: Floats) -> None:
        """Write each action's probability, before slips, into `out`."""
        raise NotImplementedError("a Learner must define probabilities(self, state, out)")

    def update(self, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
        """Change the tables in the light of one step."""

    def information(self) -> float:
        """Return a measure of what has been learnt, which `simulate` records after each episode."""
        return math.nan

    def forget(self) -> None:
        if not self.world.layout.shape:
            raise ValueError(f"{type(self).__name__} needs discrete observations")
        for name, shape in form_of(type(self)).tables.items():
            sizes = [getattr(self, size) if isinstance(size, str) else size for size in shape]
            checks.fits_in_memory(f"a table of {name} of shape {tuple(sizes)}", 32 * math.prod(sizes))
            vars(self)[name] = np.zeros(sizes)
        self._calls: Calls | None = None
        self.begin()

    def action_probabilities(self, observation: Any, t: int | None = None) -> Floats:
        calls, out = self._calls or self._bind(), np.zeros(self.actions)
        calls.weigh(calls.me, self._read(observation)[0], out)
        return out

    def act(self, observation: Any) -> int:
        if type(observation) is not int or not 0 <= observation < self._bare_states:
            observation = self._read(observation)[0]
        calls = self._calls or self._bind()
        action: int = calls.choose(calls.me, observation, (self._chances or self._more_chances()).pop())
        return action

    def step(
        self,
        observation: Any,
        action: int,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        if type(action) is not int or not 0 <= action < self.actions:
            action = checked_action(action, self.actions)
        if type(reward) is not float or not -MAX_MAGNITUDE <= reward <= MAX_MAGNITUDE:
            reward = checks.number("reward", float(reward))
        if type(observation) is not int or not 0 <= observation < self._bare_states:
            observation = self._read(observation)[0]
        if type(next_observation) is not int or not 0 <= next_observation < self._bare_states:
            next_observation = self._read(next_observation)[0]
        calls = self._calls or self._bind()
        calls.update(calls.me, observation, action, reward, next_observation, terminated)

    def frozen(self) -> FixedPolicy:
        """Return an agent that goes on choosing as this one does now, and learns no more."""
        parts = self.world.layout.observations()[0]
        rows = [self.action_probabilities(observation) for observation in parts]
        return FixedPolicy(self.world, np.array(rows), seed=self.seed)

    def with_tables(self, tables: list[Floats]) -> Self:
        """Return a copy that remembers these tables instead of its own."""
        twin = copy.copy(self)
        vars(twin).update(zip(form_of(type(self)).tables, tables, strict=True))
        twin.reseed(self.seed)
        return twin

    def mind(self, steps: int) -> Mind | None:
        if self._overrides("act", "step", "action_probabilities"):
            return None
        if not compiled.is_ours(type(self)) and not self._bind().is_compiled:
            return None
        settings, constants, tables, _ = self._fields()
        return Mind(form_of(type(self)).parts, (settings, constants), tables)

    def _bind(self) -> Calls:
        self._calls = form_of(type(self)).calls(self, self._fields())
        return self._calls

    def _fields(self) -> tuple[Floats, tuple[Any, ...], tuple[Floats, ...], int]:
        form = form_of(type(self))
        settings = np.array([getattr(self, name) for name in form.settings], float)  # None becomes NaN
        constants = tuple(getattr(self, name) for name in form.constants)
        return settings, constants, tuple(getattr(self, name) for name in form.tables), self.actions

    def _parameter_changed(self, name: str) -> None:
        read_at_birth = (vars(kind)["begin"].__code__.co_names for kind in type(self).__mro__ if "begin" in vars(kind))
        if name not in form_of(type(self)).settings or any(name in names for names in read_at_birth):
            raise AttributeError(f"{name} shapes the agent's memory and cannot change; build another agent")
        del self._calls  # which lets `prepare` set constants
        try:
            self.prepare()
        finally:
            self._calls = None

    def __setattr__(self, name: str, value: Any) -> None:
        # Compiled code trusts the shapes of tables, and the constants that go with them.
        form = form_of(type(self))
        if name in form.tables and name in vars(self):
            vars(self)[name][...] = value
        elif "_calls" in vars(self) and name in ("actions", *form.constants) and name not in parameters_of(type(self)):
            raise AttributeError(f"{name} follows from the agent's keywords and cannot be set; build another agent")
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_calls": None}
