"""The likelihood of a learner, from its own `probabilities` and `update` in one compiled loop."""

import copy
import functools
import math
import threading
from typing import Any, NoReturn

import numpy as np

from wishful_gym import compiled, fields
from wishful_gym.agents import Learner
from wishful_gym.checks import Floats
from wishful_gym.compiled import Lanes, copy_in, unowned
from wishful_gym.compiled.objects import SETTINGS
from wishful_gym.declared import MistakeError
from wishful_gym.fitting.likelihoods import FLOOR, NO_GRADIENT, NUDGE, Likelihood, Objective
from wishful_gym.fitting.models import Model, value_at
from wishful_gym.trials.trials import Trials

METHODS = ("start_life", "take_features", "final_probabilities", "take_feedback", "update")
TRIAL_CHOICES = 300


def replay(learners: Lanes, choices: Any, shown: Floats, sizes: tuple[int, int], rows: Floats) -> float:
    """Return the negative log-likelihood. `rows` gets each choice's probabilities if it has room for all."""
    learner, (feature_count, steps) = copy_in(learners, 0), sizes
    loss, product = 0.0, 1.0
    for index in range(len(choices)):
        choice, out = choices[index], rows[index if len(rows) > 1 else 0]
        if choice.starts_block:
            learner.start_life()
        learner.take_features(shown[choice.row], steps - choice.t)
        learner.final_probabilities(choice.state, out)
        probability = max(out[choice.action], FLOOR) if choice.is_scored else 1.0
        if product * probability < 1e-200:  # a logarithm costs more than the rest of a trial
            loss, product = loss - math.log(product), 1.0
        product *= probability
        if choice.teaches:
            learner.take_feedback(shown[choice.row, feature_count:])
            learner.update(choice.state, choice.action, choice.reward, choice.next_state, choice.terminated)
    return loss - math.log(product)


def loss_at(
    learners: Lanes,
    choices: Any,
    shown: Floats,
    sizes: tuple[int, int],
    rows: Floats,
    spans: Floats,
    positions: Floats,
    gradient: Floats,
) -> float:
    """Return the loss with the free parameters at these positions of their ranges, and fill in its gradient."""
    learners, choices, shown, rows = unowned((learners, choices, shown, rows))
    here = 0.0
    for nudged in range(-1, len(gradient)):  # at first none is
        step = -NUDGE if nudged >= 0 and positions[nudged] > 0.5 else NUDGE
        for index in range(len(positions)):
            setting, low, high, scale, unit = spans[index]
            position = positions[index] + step * (index == nudged)
            if setting >= 0:
                learners[SETTINGS][int(setting)] = value_at(position, low, high, scale, unit)
        loss = replay(learners, choices, shown, sizes, rows)
        if nudged < 0:
            here = loss
        else:
            gradient[nudged] = (loss - here) / step
    return here


class CompiledLikelihood(Likelihood):
    is_compiled = True

    def __init__(self, model: Model, data: Trials, learner: Learner) -> None:
        super().__init__(model, data)
        self._learner, self._packed = learner, compiled.Packed(learner, *METHODS)
        self._sizes = (self.layout.feature_count, self.layout.steps or 0)
        self._only_settings_vary = _only_settings_vary(learner, list(model.free))
        self._packing = threading.Lock()
        self.kernel = compiled.kernel(loss_at, copy_in=self._packed.copy_in)

    def probabilities(self, values: dict[str, float], choices: np.ndarray) -> Floats:
        rows = np.zeros((len(choices), self.layout.actions))
        return super().probabilities(values, choices) if self._run(values, choices, rows) is None else rows

    def loss(self, values: dict[str, float], choices: np.ndarray) -> float:
        found = self._run(values, choices, np.zeros((1, self.layout.actions)))
        return super().loss(values, choices) if found is None else found

    def objective(self, choices: np.ndarray) -> Objective:
        if not self._only_settings_vary:
            return super().objective(choices)
        names = self._packed.settings
        spans = [
            [names.index(name) if name in names else -1, span.low, span.high, span.scale, span.unit]
            for name, span in self.model.free.items()
        ]
        rows, table = np.zeros((1, self.layout.actions)), np.array(spans, float).reshape(-1, 5)
        return functools.partial(self._call, self._lanes(self._learner), choices, rows, table)

    def _run(self, values: dict[str, float], choices: np.ndarray, rows: Floats) -> float | None:
        """Return the loss, or None if these values give the learner another form than the one that was compiled."""
        lanes = self._lanes(self._learner.with_keywords(values))
        return lanes and self._call(lanes, choices, rows, np.zeros((0, 5)), NO_GRADIENT, NO_GRADIENT)

    def _lanes(self, learner: Learner) -> Any:
        with self._packing:
            if learner.plan_views() != self._learner.array_views or not self._packed.switch_to(learner):
                return None
            return self._packed.lanes(compiled.aligned((1, len(learner.every_array))))

    def _call(self, lanes: Lanes, choices: np.ndarray, *others: Floats) -> float:
        try:
            loss: float = self.kernel(lanes, choices, self.shown, self._sizes, *others)
        except MistakeError as mistake:
            raise mistake.naming(self._learner) from None
        return loss


def likelihood_of(model: Model, data: Trials) -> Likelihood:
    """Return the fastest likelihood that is right for the model."""
    tried = [model.values(np.full(len(model.free), position)) for position in (0.3, 0.6)]
    learner, plain = model.build(data.env, tried[0]), Likelihood(model, data)
    if not isinstance(learner, Learner) or learner.has_own("step", "action_probabilities", "forget"):
        return plain
    if not learner.is_newborn():  # its constructor has filled its tables, and the loop would not
        return plain
    try:
        fast = CompiledLikelihood(model, data, learner)
    except compiled.CannotCompileError as error:
        compiled.explain([learner], error)
        return plain
    choices = next(iter(data.by_subject.values()))[:TRIAL_CHOICES]

    def run(likelihood: Likelihood) -> list[Floats]:
        return [likelihood.probabilities(values, choices) for values in tried]

    is_faithful = compiled.is_faithful(fast.kernel, [learner], lambda: run(plain), lambda: run(fast), choices)
    return fast if is_faithful else plain


class _Unknown:
    """A parameter's stand-in that nothing can be learnt from."""

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError

    __bool__ = __eq__ = __hash__ = __repr__ = _refuse


def _only_settings_vary(learner: Learner, free: list[str]) -> bool:
    """Whether the loop can change the free parameters without `prepare`: they are real, and it never looks at them."""
    declared, unknown = fields.parameters_of(type(learner)), _Unknown()
    if any(name not in declared or declared[name].kind is not float for name in free):
        return False
    try:
        twin = copy.deepcopy(learner).with_keywords(dict.fromkeys(free, unknown))
    except Exception:
        return False
    holders = {name for name, value in vars(twin).items() if value is unknown}
    constants = [np.asarray(getattr(twin, name, 0)) for name in fields.constants_of(type(twin))]
    return holders == set(free) and not any(constant.dtype.hasobject for constant in constants)
