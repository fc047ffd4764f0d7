"""The likelihood of a learner, from its own `probabilities` and `update` in one compiled loop."""

import copy
import functools
import math
import threading
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents import Learner
from wishful_gym.compiled import Lanes, copy_in, unowned
from wishful_gym.compiled.objects import SETTINGS
from wishful_gym.core import fields
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.core.declared import InvalidValueError
from wishful_gym.fitting.likelihood.models import Model
from wishful_gym.fitting.likelihood.stepwise import FLOOR, Likelihood, Losses, first_alike, learns, rows_alike
from wishful_gym.trials.trials import Trials
from wishful_gym.worlds.world import world_of

MOST_LEARNERS_KEPT = 512
LossFunction = Callable[[Floats, Ints, float], Floats]  # as `Likelihood.losses`


class Inputs(NamedTuple):
    """What stays the same from one call of the kernel to the next."""

    steps: np.ndarray
    firsts: Ints
    """Where each subject's steps begin, and where the last one's end."""
    shown: Floats
    feature_count: int
    steps_left: Ints
    built_in: Ints
    """For each step, the world whose learner takes it."""
    world: int
    """That of this learner, which skips the steps of any other."""
    setting_of: Ints
    """For each free parameter, its place among the learner's settings, or -1."""
    probabilities: Floats
    """Gets each choice's probabilities if it has more than one row."""


def add_losses(learners: Lanes, inputs: Inputs, values: Floats, subjects: Ints, floor: float, out: Floats) -> None:
    """Add to `out` the loss of each row of values, on the choices of that row's subject."""
    learners, inputs = unowned((learners, inputs))
    for row in range(len(out)):
        for axis in range(len(inputs.setting_of)):
            if inputs.setting_of[axis] >= 0:
                learners[SETTINGS][inputs.setting_of[axis]] = values[row, axis]
        learner, first = copy_in(learners, 0), inputs.firsts[subjects[row]]
        loss, product = 0.0, 1.0
        for index in range(first, inputs.firsts[subjects[row] + 1]):
            if inputs.built_in[index] != inputs.world:
                continue
            step = inputs.steps[index]
            probabilities = inputs.probabilities[index - first if len(inputs.probabilities) > 1 else 0]
            if step.starts_block:
                learner._start_run()
            learner._take_features(inputs.shown[step.row], inputs.steps_left[index])
            learner._final_probabilities(step.state, probabilities)
            probability = max(probabilities[step.action], floor) if step.is_scored else 1.0
            if product * probability < 1e-200:  # a logarithm costs more than the rest of a trial
                loss, product = loss - math.log(product), 1.0
            product *= probability
            if step.teaches:
                learner._take_feedback(inputs.shown[step.row, inputs.feature_count :])
                learner.update(step.state, step.action, step.reward, step.next_state, step.terminated)
        out[row] += loss - math.log(product)


class CompiledLikelihood(Likelihood):
    """The kernel sets real parameters by itself. Others, and those that `prepare` reads, need a new learner."""

    is_compiled = True

    def __init__(self, model: Model, data: Trials) -> None:
        super().__init__(model, data)
        learner = model.build(data.first_env(), model.middle)
        self._packed = learner._packed()
        self.kernel = compiled.kernel(add_losses, copy_in=self._packed.copy_in)
        self._steps, self._firsts = data.steps, np.cumsum([0, *map(len, self.people)])
        self._carries_on = ~self._steps["starts_block"][self._firsts[:-1]]
        self._cost = 4 * learner._step_cost * len(self._steps) / len(self.people)
        self._whole_axes = [axis for axis, span in enumerate(model.free.values()) if span.whole]
        self._run_for = functools.lru_cache(MOST_LEARNERS_KEPT)(self._prepared)

        worlds, starts = self._steps["world"], self._steps["starts_block"]
        self._steps_left = np.array([world_of(it).layout.steps or 0 for it in data.envs])[worlds] - self._steps["t"]
        if learns(learner):  # it stays as it was built at the start of its block
            worlds = worlds[np.maximum.accumulate(np.where(starts, np.arange(len(starts)), 0))]
        else:
            starts |= worlds != np.roll(worlds, 1)
        self._built_in = self._first_with_the_same_learner(learner)[worlds]
        # Subjects who pass a memory on must be computed together, by the same learners.
        chain = np.cumsum(np.append(False, ~self._carries_on[1:]))
        in_chains = np.split(self._built_in, self._firsts[1:-1][~self._carries_on[1:]])
        self._learners_of = [frozenset(in_chain.tolist()) for in_chain in in_chains]
        self._learner_index = first_alike(self._learners_of)[chain]
        self._is_one_learner = not self._whole_axes and not self._learner_index.any()

    def losses(self, values: Floats, subject: Ints, floor: float = FLOOR) -> Floats:
        out, fresh = np.empty(len(subject)), np.flatnonzero(np.append(~self._carries_on[subject], True))

        def work(first: int, last: int) -> None:
            first, last = fresh[fresh.searchsorted([first, last])]  # a memory stays in one thread
            out[first:last] = self._in_one_thread(values[first:last], subject[first:last], floor)

        compiled.in_parallel(work, len(subject), self._cost)
        return out

    def of(self, subject: int) -> Losses:
        if self._whole_axes:
            return super().of(subject)
        run = self._run_for(threading.get_ident(), int(self._learner_index[subject]))
        return lambda values: run(values, np.full(len(values), subject), FLOOR)

    def probabilities(self, values: dict[str, float], subject: int) -> Floats:
        rows = np.zeros((len(self.people[subject]), self.layout.actions))
        run = self._bound(self._learners(self._learner_index[subject], values), [], rows)
        if run is None:
            return super().probabilities(values, subject)
        run(np.zeros((1, 0)), np.full(1, subject), FLOOR)
        return rows

    def _first_with_the_same_learner(self, example: Learner) -> Ints:
        """Worlds may differ only in what this learner never reads, and then one kernel call serves them."""
        index, worlds = np.arange(len(self.data.envs)), np.unique(self._steps["world"])
        if len(worlds) == 1 or not _prepare_ignores(example, list(self.model.free)):
            return index
        contents: list[object] = []
        for world in worlds:
            learner, packed = self.model.build(self.data.envs[world], self.model.middle), copy.copy(self._packed)
            is_alike = packed.switch_to(learner)
            contents.append(compiled.digest_of(packed.lanes(learner._every_array[None])[:3]) if is_alike else world)
        index[worlds] = worlds[first_alike(contents)]
        return index

    def _learners(self, index: int, values: dict[str, float]) -> dict[int, Learner]:
        return {world: self.model.build(self.data.envs[world], values) for world in self._learners_of[index]}

    def _in_one_thread(self, values: Floats, subject: Ints, floor: float) -> Floats:
        thread, out = threading.get_ident(), np.empty(len(subject))
        if self._is_one_learner:
            return self._run_for(thread, 0)(values, subject, floor)
        keys = np.column_stack([self._learner_index[subject], values[:, self._whole_axes]])
        if np.diff(keys, axis=0)[self._carries_on[subject[1:]]].any():  # a memory passes between whole numbers
            keys = keys[:, :1]
        for key, rows in rows_alike(keys).items():
            out[rows] = self._run_for(thread, *map(int, key))(values[rows], subject[rows], floor)
        return out

    def _prepared(self, thread: int, index: int, *wholes: int) -> LossFunction:
        """Return what computes losses with these learners at these whole numbers. Each thread has its own."""
        names = [name for name, span in self.model.free.items() if span.whole]
        whole = dict(zip(names, wholes, strict=True)) if wholes else {}
        learners = self._learners(index, self.model.middle | whole)
        left = [name for name in self.model.free if name not in whole]
        is_direct = all(needs_no_prepare(learner, left) for learner in learners.values())
        direct = self._bound(learners, list(self.model.free)) if is_direct else None
        return direct or functools.partial(self._one_by_one, learners)

    def _one_by_one(self, learners: dict[int, Learner], values: Floats, subject: Ints, floor: float) -> Floats:
        out, memories = np.empty(len(subject)), dict[int, Floats]()
        for row in range(len(subject)):
            named = self.model.named(values[row])
            twins = {world: learner._with_keywords(named) for world, learner in learners.items()}
            if any(twins[world]._plan_views() != learner._array_views for world, learner in learners.items()):
                twins = self._learners(self._learner_index[subject[row]], named)
            if not self._carries_on[subject[row]]:
                memories = {}
            if (run := self._bound(twins, [], memories=memories)) is None:
                return super().losses(values, subject, floor)
            out[row] = run(values[row : row + 1], subject[row : row + 1], floor)[0]
        return out

    def _bound(
        self,
        learners: dict[int, Learner],
        free: list[str],
        rows: Floats | None = None,
        memories: dict[int, Floats] | None = None,
    ) -> LossFunction | None:
        """Return the kernel for each world's learner, or None if one has another form than was compiled."""
        calls, memories = [], {} if memories is None else memories
        for world, learner in learners.items():
            packed = copy.copy(self._packed)
            if not packed.switch_to(learner):
                return None
            lanes = packed.lanes(memories.setdefault(world, compiled.aligned((1, len(learner._every_array)))))
            setting_of = [packed.settings.index(name) if name in packed.settings else -1 for name in free]
            inputs = Inputs(
                steps=self._steps,
                firsts=self._firsts,
                shown=self.data.shown,
                feature_count=self.layout.feature_count,
                steps_left=self._steps_left,
                built_in=self._built_in,
                world=world,
                setting_of=np.array(setting_of, np.int64),
                probabilities=compiled.aligned((1, self.layout.actions)) if rows is None else rows,
            )
            calls.append((lanes, inputs))

        def run(values: Floats, subject: Ints, floor: float) -> Floats:
            out = np.zeros(len(subject))
            try:
                for lanes, inputs in calls:
                    self.kernel(lanes, inputs, values, subject, floor, out)
            except InvalidValueError as invalid:
                raise invalid.naming(learner) from None
            return out

        return run


class _Unknown:
    """A parameter's stand-in that nothing can be learnt from."""

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError

    __bool__ = __eq__ = __hash__ = __repr__ = _refuse


def needs_no_prepare(learner: Learner, names: list[str]) -> bool:
    """Whether a kernel can change these parameters by itself."""
    declared = fields.parameters_of(type(learner))
    return all(name in declared and declared[name].kind is float for name in names) and _prepare_ignores(learner, names)


def _prepare_ignores(learner: Learner, names: list[str]) -> bool:
    if type(learner).prepare is Learner.prepare:
        return True
    unknown = _Unknown()
    try:
        twin = copy.deepcopy(learner)._with_keywords(dict.fromkeys(names, unknown))
    except Exception:
        return False
    holders = {name for name, value in vars(twin).items() if value is unknown}
    constants = [getattr(twin, name, None) for name in fields.constants_of(type(twin))]
    return holders == set(names) and not any(np.asarray(it).dtype.hasobject for it in constants if it is not None)
