"""Agents that learn. Each is two plain methods, from which every compiled loop is built."""

import copy
import functools
import math
from typing import Any, Self

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents.base import Agent
from wishful_gym.agents.choosing import check_probabilities, greedy, pick, rule_out, slip_within, softmax
from wishful_gym.agents.learners import stepping
from wishful_gym.agents.policies import FixedPolicy
from wishful_gym.core import checks, fields
from wishful_gym.core.checks import MAX_MAGNITUDE, Floats, Info, Ints, Observation
from wishful_gym.core.declared import InvalidValueError, View
from wishful_gym.core.fields import constant, feature, parameter, slip_range
from wishful_gym.core.seeding import global_generators
from wishful_gym.worlds.layout import checked_action, counts_steps, feature_map, gather

PLAIN_COST = 100_000  # simple operations, which Python does in a fraction of a second


class Learner(Agent):
    """An agent that learns from what it sees, without the clock. Subclass it to write your own.

    Declare numbers with `parameter`, memory with `table`, and what it takes from the world with `feature` and
    `feedback`. Then define `probabilities` and `update`. They can also read `self.states`, `self.actions`,
    `self.offered` (1 for each action on offer) and `self.rng`.

    Args:
        slip: the chance of taking one of the other actions instead.
    """

    slip: float = parameter(0.0, 0, 1, fit_range=slip_range, free=False)

    offered: Floats = feature("actions")
    _feature_map: Ints = constant()
    _feedback_map: Ints = constant()
    _steps_left_entry: int = constant()
    _limited_offer: Floats = constant()
    """The same array as `offered` in a world that limits the offer, and otherwise empty."""
    _reserved = (*Agent._reserved, "clock")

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

    def _sample_directly(self, state: int, uniform: float) -> int:
        """Draw from `probabilities` directly, where that is much cheaper than working them out."""
        return 0

    # What follows is called by `act`, `step`, the simulator and the likelihood, as plain Python or compiled.

    def _packed(self) -> compiled.Packed:
        """Return the learner for any kernel. They all take it in one form, so each method is compiled only once."""
        methods = ("_start_run", "_take_features", "_draw_action", "_final_probabilities", "_take_feedback", "update")
        return compiled.Packed(self, *methods, "information")

    def _start_run(self) -> None:
        compiled.fill(self._every_array, 0.0)
        compiled.fill(self._every_array[: self.actions], 1.0)  # `offered` comes first
        self.begin()

    def _take_features(self, features: Floats, steps_left: int) -> None:
        gather(self._feature_map, features, self._every_array)
        if self._steps_left_entry >= 0:
            self._every_array[self._steps_left_entry] = steps_left

    def _take_feedback(self, feedback: Floats) -> None:
        gather(self._feedback_map, feedback, self._every_array)

    def _final_probabilities(self, state: int, out: Floats) -> None:
        for action in range(len(out)):
            out[action] = 0.0
        self.probabilities(state, out)
        check_probabilities(out, "probabilities")
        slip_within(out, self._limited_offer, self.slip)

    def _draw_action(self, state: int, t: int, uniform: float, out: Floats) -> int:
        if self._draws_directly:
            meant = self._sample_directly(state, uniform)
            for action in range(len(out)):
                out[action] = action == meant
            slip_within(out, self._limited_offer, self.slip)
        else:
            self._final_probabilities(state, out)
        return pick(out, uniform)

    # What follows is the interface of every agent.

    @functools.cached_property
    def rng(self) -> compiled.Stream:
        return compiled.Stream(self._bits)

    @property
    def _draws_directly(self) -> bool:
        """Whether `_sample_directly` draws from the present `probabilities`."""
        return False

    @property
    def _learns(self) -> bool:
        return type(self).update is not Learner.update or len(self._feedback_map) > 0

    @property
    def _needs_next_state(self) -> bool:
        """Whether `fit` should refuse trials that do not say where each choice led."""
        return False

    @property
    def _step_cost(self) -> float:
        """Roughly how many simple operations a step takes, by which work is shared among the cores."""
        return 2 * self.actions + 4 * len(self._every_array) // self.states

    def reseed(self, seed: int | None) -> None:
        super().reseed(seed)
        self._bits: list[int] = vars(self).get("_bits", [0])
        self._set_rng(int(np.random.SeedSequence(self.seed, spawn_key=[3]).generate_state(1, np.uint64)[0]))

    def _select_member(self, member: int) -> None:
        """Live in this member of a batch."""
        if member != self._batch_member:
            vars(self).update(_batch_member=member, _methods=stepping.Methods())
            self._not_memory = self._not_memory | {"_batch_member"}

    def _set_rng(self, bits: int) -> None:
        self._bits[0] = bits

    def forget(self) -> None:
        if "_every_array" not in vars(self):
            self._set_up()
        self.clock = [0]
        self._start_run()
        self._note_fresh()

    def action_probabilities(self, observation: Observation, t: int | None = None) -> Floats:
        out = np.zeros(self.actions)
        try:
            self._methods.get("_final_probabilities", self)(self._look(observation, t), out)
        except InvalidValueError as invalid:
            raise invalid.naming(self) from None
        return out

    def act(self, observation: Observation) -> int:
        draw, state = self._methods.get("_draw_action", self), self._look(observation)
        try:
            return int(draw(state, 0, self._choices.random(), self._out))
        except InvalidValueError as invalid:
            raise invalid.naming(self) from None

    def step(
        self,
        observation: Observation,
        action: int,
        reward: float,
        next_observation: Observation,
        terminated: bool = False,
        truncated: bool = False,
        info: Info | None = None,
    ) -> None:
        if type(action) is not int or not 0 <= action < self.actions:
            action = checked_action(action, self.actions)
        if type(reward) is not float or not -MAX_MAGNITUDE <= reward <= MAX_MAGNITUDE:
            reward = checks.number("reward", float(reward))
        layout = self.world.layout
        state, next_state = self._look(observation), layout.read(next_observation)[0]
        if len(self._feedback_map):
            if info is None:
                raise TypeError(f"{type(self).__name__} uses the world's feedback: call step(..., info=info)")
            self._take_feedback(layout.feedback_in(info))
        self._methods.get("update", self)(state, action, reward, next_state, bool(terminated))
        self.clock[0] = 0 if terminated or truncated else self.clock[0] + 1

    def frozen(self) -> FixedPolicy:
        """Return an agent that goes on choosing as this one does now, and learns no more."""
        if self._reads_features:
            raise ValueError(f"{type(self).__name__} chooses by features, so no table of states can hold its policy")
        layout = self.world.layout
        blank = np.zeros(layout.feature_count)
        rows = np.zeros((self.states, self.actions))
        is_small = self.states * self._step_cost <= PLAIN_COST  # so that it would not repay compiling
        is_plain = is_small and not self._overrides("probabilities", "action_probabilities")
        for state, row in enumerate(rows):
            observation = layout.observation(state, 0, blank)
            if is_plain:
                self._final_probabilities(self._look(observation), row)
            else:
                row[:] = self.action_probabilities(observation)
        return FixedPolicy(self.world, rows, seed=self.seed)

    def _memory(self) -> dict[str, Any]:
        arrays = fields.arrays_of(type(self))
        passing = {name for name in self._array_views if name not in arrays or arrays[name].role != "table"}
        return {name: value for name, value in super()._memory().items() if name not in passing}

    def _with_arrays(self, block: Floats) -> Self:
        """Return a copy that remembers this block of arrays instead of its own."""
        twin = copy.deepcopy(self)
        twin._every_array[:] = block
        return twin

    def _set_up(self) -> None:
        layout = self.world.layout
        if not layout.shape:
            raise ValueError(f"{type(self).__name__} needs discrete observations")
        self._allocate()
        vars(self).update(
            _feature_map=feature_map(self, "feature", layout),
            _feedback_map=feature_map(self, "feedback", layout),
            _steps_left_entry=self._array_views["steps_left"].start if counts_steps(self, layout) else -1,
        )
        self._reads_features = len(self._feature_map) > 0 or self._steps_left_entry >= 0
        self._out, self._methods = np.zeros(self.actions), stepping.Methods()
        self._not_memory |= {"_bits", "_out", "_methods", "_reads_features", "_array_views"}

    def _plan_views(self) -> dict[str, View]:
        views = super()._plan_views()
        is_limited = "offered" in self.world.layout.feature_entries
        return views | {"_limited_offer": views["offered"] if is_limited else View(0, 0, (0,))}

    def _lay_over(self, block: Floats) -> None:
        """Leave no array None, which would give the learner another compiled form in some worlds than in others."""
        super()._lay_over(block)
        vars(self).update({name: block[:0] for name in self._array_views if vars(self)[name] is None})

    def _look(self, observation: Observation, t: int | None = None) -> int:
        """Take in an observation's features, and return its state."""
        layout = self.world.layout
        state, seen_time = layout.read(observation)
        if self._reads_features:
            now = next(time for time in (t, seen_time, self.clock[0]) if time is not None)
            self._take_features(layout.features_in(observation), (layout.steps or 0) - now)
        return state

    def _probabilities_at(self, observation: Observation, steps_taken: int) -> Floats:
        if self._overrides("action_probabilities"):
            return self.action_probabilities(observation)
        return self.action_probabilities(observation, steps_taken)

    def _is_provided(self, name: str, value: Any) -> bool:
        return isinstance(value, compiled.Stream) or super()._is_provided(name, value)

    def _change_parameter(self, name: str, value: Any) -> None:
        twin = self._with_keywords({name: value})
        if twin._plan_views() != self._array_views or not np.array_equal(
            twin._initial_arrays(), self._initial_arrays(), True
        ):
            raise AttributeError(f"{name} shapes the agent's memory and cannot change; build another agent")
        vars(self).update(vars(twin), _methods=stepping.Methods())

    def _initial_arrays(self) -> Floats:
        if type(self).begin is Learner.begin:
            return np.zeros(0)
        twin = self._over(np.zeros_like(self._every_array))
        vars(twin).update(rng=compiled.Stream([0]), _is_prepared=False)
        with global_generators(0):
            twin._start_run()
        return twin._every_array

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if callable(value) and "_methods" in vars(self):  # a method of this one object
            self._methods = stepping.Methods()


class SoftmaxLearner(Learner):
    """Chooses among the actions on offer by a softmax of value / `temperature`, or greedily if that is 0."""

    temperature: float = parameter(0.25, 0, math.inf, usual=(0.01, 4), scale="inverse", in_rewards=True)

    def choose(self, values: Floats, temperature: float) -> None:
        """Turn values into probabilities, in place."""
        rule_out(values, self._limited_offer)
        if temperature > 0:
            softmax(values, temperature)
        else:
            greedy(values)


def worth(amount: float, curvature: float, loss_aversion: float) -> float:
    """Return prospect theory's value of a gain or a loss."""
    if amount == 0:
        return 0.0
    size = math.pow(abs(amount), curvature)
    return size if amount > 0 else -loss_aversion * size
