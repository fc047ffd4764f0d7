"""The likelihood of an agent that follows a table. One plan serves every participant, and every slip."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from wishful_gym import compiled
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.fitting.likelihood.models import Model
from wishful_gym.fitting.likelihood.ranges import whole_positions
from wishful_gym.fitting.likelihood.stepwise import FLOOR, Likelihood, rows_alike
from wishful_gym.mdp.policy import slipped
from wishful_gym.trials.trials import Trials

KIND = ["world", "t", "state", "action"]
MOST_PLANS, MOST_GRID_POINTS, MOST_ON_AN_AXIS = 100_000, 10_000, 201
MOST_NUMBERS_KEPT = 50_000_000
MOST_NUMBERS_AT_ONCE = 2_000_000


class PolicySummary(NamedTuple):
    meant: Floats
    """The probability of each kind of choice."""
    digest: int
    """Of the whole policy, whichever parts of it people have met."""
    is_sure: bool
    """Whether every probability in it is 0 or 1."""


class PolicyLikelihood(Likelihood):
    """Choices count only by their kind: the world, the time, the state and the action.

    Attributes:
        slip_axis: where slip is among the free parameters, if it is, and the plan does not foresee it.
        own_kinds, own_counts: for each person, the kinds of their choices and how often each was made.
    """

    def __init__(self, model: Model, data: Trials) -> None:
        super().__init__(model, data)
        scored = [choices[choices["is_scored"]] for choices in self.people]
        everyone = np.concatenate(scored)
        _, firsts, kind_of = np.unique(everyone[KIND], return_index=True, return_inverse=True)
        self.kinds = everyone[firsts]
        ends = np.cumsum(list(map(len, scored)))
        own = [np.unique(kinds, return_counts=True) for kinds in np.split(kind_of, ends[:-1])]
        width = max(len(kinds) for kinds, _ in own)
        checks.fits_in_memory(f"the choices of {len(own):,} participants", 16 * width * len(own))
        self.own_kinds, self.own_counts = np.zeros((len(own), width), np.int64), np.zeros((len(own), width))
        for subject, (kinds, counts) in enumerate(own):
            self.own_kinds[subject, : len(kinds)], self.own_counts[subject, : len(kinds)] = kinds, counts
        self.plan = functools.lru_cache(MOST_NUMBERS_KEPT // len(self.kinds))(self._plan)
        self._examples = {it: model.build(data.envs[it], model.middle) for it in set().union(*self.worlds_of)}
        self.slip_axis = list(model.free).index("slip") if self._slips_blindly() else None
        self._refuse_late_choices()

    def on(self, data: Trials) -> Likelihood:
        """Share the plans that have been made, if the other trials hold no new kind of choice."""
        other = PolicyLikelihood(self.model, data)
        places = {kind: place for place, kind in enumerate(self.kinds[KIND].tolist())}
        same = np.array([places.get(kind, -1) for kind in other.kinds[KIND].tolist()])
        if (same >= 0).all():
            other.kinds, other.own_kinds, other.plan = self.kinds, same[other.own_kinds], self.plan
        return other

    def losses(self, values: Floats, subject: Ints, floor: float = FLOOR) -> Floats:
        numbers = len(subject) * self.own_kinds.shape[1]
        pieces = np.array_split(np.arange(len(subject)), 1 + numbers // MOST_NUMBERS_AT_ONCE)
        return np.concatenate([self._losses(values[rows], subject[rows], floor) for rows in pieces])

    def grid_axes(self, most_points: int = MOST_GRID_POINTS) -> dict[int, Floats]:
        """Return the positions to try along each axis but that of slip, whole numbers last."""
        spans = {axis: span for axis, span in enumerate(self.model.free.values()) if axis != self.slip_axis}
        whole = {axis: whole_positions(span) for axis, span in spans.items() if span.whole}
        room = most_points / math.prod(map(len, whole.values()))
        count = int(np.clip(room ** (1 / max(1, len(spans) - len(whole))), 3, MOST_ON_AN_AXIS)) | 1
        return {axis: np.linspace(0, 1, count) for axis in spans if axis not in whole} | whole

    def rounded(self, positions: Floats) -> Floats:
        """A plan for each of a sampler's proposals would take hours, so real parameters keep to a grid."""
        positions, spans = positions.copy(), list(self.model.free.values())
        for axis, points in self.grid_axes(MOST_PLANS).items():
            if not spans[axis].whole:
                positions[:, axis] = points[np.rint(positions[:, axis] * (len(points) - 1)).astype(int)]
        return positions

    def probabilities(self, values: dict[str, float], subject: int) -> Floats:
        return self._policy_at(values, self.people[subject])

    def _losses(self, values: Floats, subject: Ints, floor: float) -> Floats:
        keys = np.column_stack([self.world_index[subject], values])
        if self.slip_axis is not None:
            keys[:, 1 + self.slip_axis] = 0.0
        kinds, given = self.own_kinds[subject], np.empty((len(subject), self.own_kinds.shape[1]))
        for key, rows in rows_alike(keys).items():
            given[rows] = self.plan(int(key[0]), key[1:]).meant[kinds[rows]]
        if self.slip_axis is not None:
            given = slipped(given, values[:, [self.slip_axis]], self.layout.actions)
        with np.errstate(divide="ignore"):
            logs = np.log(np.maximum(given, floor))
        counts = self.own_counts[subject]
        return np.asarray(-(counts * np.where(counts > 0, logs, 0.0)).sum(axis=1))

    def _plan(self, subject: int, values: tuple[float, ...]) -> PolicySummary:
        named, meant, contents, is_sure = self.model.named(values), np.zeros(len(self.kinds)), [], True
        for world in self.worlds_of[subject]:
            policy, rows = self._policy_in(world, named), np.flatnonzero(self.kinds["world"] == world)
            kinds = self.kinds[rows]
            meant[rows] = policy.probabilities(kinds["t"], kinds["state"])[np.arange(len(rows)), kinds["action"], 0]
            contents += [policy.choices.tobytes(), policy.rule_at_time.tobytes(), policy.slip]
            is_sure &= policy.choices.ndim == 3 and not policy.slip
        return PolicySummary(meant, hash(tuple(contents)), is_sure)

    def _policy_in(self, world: int, values: dict[str, float]) -> Any:
        if compiled.is_ours(self.model.kind):  # which do all their work in `prepare`, so half the time is spared
            return self._examples[world]._with_keywords(values).policy
        return self.model.build(self.data.envs[world], values).policy

    def _policy_at(self, values: dict[str, float], choices: np.ndarray) -> Floats:
        found = np.empty((len(choices), self.layout.actions))
        for world in set(choices["world"].tolist()):
            policy, own = self.model.build(self.data.envs[world], values).policy, choices["world"] == world
            found[own] = policy.probabilities(choices["t"][own], choices["state"][own])[..., 0]
        return found

    def _slips_blindly(self) -> bool:
        if "slip" not in self.model.free:
            return False
        sure, clumsy = (self._policy_at(self.model.middle | {"slip": slip}, self.kinds) for slip in (0.0, 0.4))
        return np.allclose(slipped(sure, 0.4, self.layout.actions), clumsy)

    def _refuse_late_choices(self) -> None:
        choices = self.data.steps
        for world, example in self._examples.items():
            steps = example.world.layout.steps
            if example.policy.timed and steps and (late := (choices["t"] >= steps) & (choices["world"] == world)).any():
                raise ValueError(
                    f"row {choices['line'][late][0]} is step {choices['t'][late][0]} of an episode that lasts {steps}:"
                    " mark episodes with a column `episode` or `block`, or give the env with its true length"
                )
