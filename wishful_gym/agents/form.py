"""Turning a Learner's plain methods into the functions that compiled loops call."""

import dataclasses
import functools
import logging
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents.base import pick
from wishful_gym.checks import Floats
from wishful_gym.fields import parameters_of
from wishful_gym.mdp.policy import slipped

_log = logging.getLogger("wishful_gym")


@dataclasses.dataclass(slots=True)
class Calls:
    """The functions behind one step from Python. Each takes `me` first."""

    me: Any
    weigh: compiled.Kernel
    choose: compiled.Kernel
    update: compiled.Kernel
    is_compiled: bool = True


class Form:
    """The compiled form of one Learner class."""

    def __init__(self, kind: Any) -> None:
        fields, declared = dataclasses.fields(kind), parameters_of(kind)
        self.name = kind.__name__
        self.settings = [name for name, it in declared.items() if it.kind is float]
        whole = [name for name, it in declared.items() if isinstance(it.default, int) and it.kind is not float]
        self.constants = ["states", *whole, *(it.name for it in fields if it.metadata.get("constant"))]
        self.tables = {it.name: it.metadata["shape"] for it in fields if "shape" in it.metadata}
        self._kind = kind
        self._bound: dict[Any, list[compiled.Kernel]] = {}

    @functools.cached_property
    def parts(self) -> compiled.Parts:
        kind, count = self._kind, len(self.settings)
        own = compiled.Parts(
            self.name,
            Fields=namedtuple(self.name, [*self.settings, *self.constants, *self.tables, "actions"], rename=True),
            as_tuple=compiled.as_tuple(),
            probabilities=kind.probabilities,
            sample=getattr(kind, "sample", None),
        )
        trusted = compiled.is_ours(kind)

        def assemble(settings: Floats, constants: Any, tables: Any, actions: int) -> Any:
            return own.Fields(*own.as_tuple(settings, count), *constants, *tables, actions)

        def weigh(me: Any, state: int, out: Floats) -> None:
            for action in range(len(out)):
                out[action] = 0.0
            own.probabilities(me, state, out)
            if not trusted:
                check_probabilities(out)
            if me.slip:
                for action in range(len(out)):
                    out[action] = slipped(out[action], me.slip, len(out))

        def choose(me: Any, state: int, t: int, model: int, chance: float, out: Floats) -> int:
            parts.weigh(me, state, out)
            return pick(out, chance)

        def choose_by_sampling(me: Any, state: int, t: int, model: int, chance: float, out: Floats) -> int:
            meant = own.sample(me, state, np.uint64(chance * 2.0**53))
            for action in range(len(out)):
                out[action] = slipped(1.0 * (action == meant), me.slip, len(out))
            return pick(out, chance)

        samples = own.sample and trusted
        parts = compiled.Parts(
            self.name,
            is_users=not trusted,
            assemble=assemble,
            begin=kind.begin,
            weigh=weigh,
            choose=choose_by_sampling if samples else choose,
            update=kind.update,
            information=kind.information,
        )
        return parts

    def calls(self, agent: Any, fields: tuple[Any, ...]) -> Calls:
        """Return the agent's calls, compiled if they can be."""
        parts, out = self.parts, np.zeros(agent.actions)
        if parts.is_users and compiled.is_outdated(parts):
            _warn_once(self, "a global that it reads has changed since it was compiled; make that a parameter")
        elif all(map(_is_numeric, fields[1])) and (kernels := self._kernels(pinned := compiled.pinned((fields, out)))):
            return Calls(pinned, kernels[0], kernels[1], kernels[2])
        else:
            _warn_once(self, "Numba cannot compile it")

        def choose(me: Any, state: int, chance: float) -> int:
            return int(parts.choose(me, state, 0, 0, chance, out))

        return Calls(agent, parts.weigh, choose, parts.update, is_compiled=False)

    def _kernels(self, example: Any) -> list[compiled.Kernel]:
        if example.kind not in self._bound:
            try:
                self._bound[example.kind] = self._compile(example)
            except compiled.CannotCompileError as error:
                if compiled.is_ours(self._kind):
                    raise
                _log.info("%s", error)
                self._bound[example.kind] = []
        return self._bound[example.kind]

    def _compile(self, example: Any) -> list[compiled.Kernel]:
        parts = self.parts

        def weigh(own: Any, state: int, out: Floats) -> None:
            parts.weigh(parts.assemble(*own[0]), state, out)

        def choose(own: Any, state: int, chance: float) -> Any:
            return parts.choose(parts.assemble(*own[0]), state, 0, 0, chance, own[1])

        def update(own: Any, state: int, action: int, reward: float, after: int, terminated: bool) -> None:
            parts.update(parts.assemble(*own[0]), state, action, reward, after, terminated)

        def rehearse(own: Any) -> Any:
            me = parts.assemble(*own[0])
            parts.begin(me)
            return parts.information(me)

        def bound(function: Any, *arguments: Any) -> compiled.Kernel:
            return compiled.bind(compiled.kernel(function, parts, release_gil=False), example, *arguments)

        if not compiled.is_ours(self._kind):
            bound(rehearse)  # so that the other loops cannot fail to compile later
        return [bound(weigh, 0, np.zeros(1)), bound(choose, 0, 0.0), bound(update, 0, 0, 0.0, 0, False)]


form_of: Callable[[type], Form] = functools.cache(Form)


@functools.cache
def _warn_once(form: Form, reason: str) -> None:
    _log.warning("%s runs as plain Python, since %s", form.name, reason)


def _is_numeric(constant: Any) -> bool:
    return isinstance(constant, int | float | np.ndarray | np.generic) and np.asarray(constant).dtype.kind in "biuf"


def check_probabilities(probabilities: Floats) -> None:
    total, lowest = 0.0, 0.0
    for probability in probabilities:
        total, lowest = total + probability, min(lowest, probability)
    if not (lowest >= 0 and abs(total - 1) < 1e-6):
        raise ValueError("the agent's probabilities must be 0 or more and sum to 1")
