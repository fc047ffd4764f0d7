"""A model to fit: an agent, the parameters held fixed, and the ranges of those that are free."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wishful_gym import checks
from wishful_gym.agents import Agent
from wishful_gym.catalog import lookup
from wishful_gym.catalog.calls import parse_call
from wishful_gym.checks import Floats
from wishful_gym.fields import SCALES, Array, Parameter, arrays_of, parameters_of
from wishful_gym.worlds.world import World

LINEAR, LOG, INVERSE, RATE = range(len(SCALES))
Agents = str | type | Sequence[str | type]
Free = Iterable[str] | Mapping[str, tuple[float, float] | None]


def value_at(position: float, least: float, most: float, scale: int, unit: float) -> float:
    """Return a parameter's value at a position in [0, 1] along its range. Optimisers see only positions."""
    low, high = least / unit, most / unit
    if scale == LOG:
        value = low * math.exp(position * math.log(high / low))
    elif scale == INVERSE:  # even in log(1 + 1 / value), which reaches an infinite value
        inverse = math.expm1((1 - position) * math.log1p(1 / low) + position * math.log1p(1 / high))
        value = 1 / inverse if inverse > 0 else math.inf
    elif scale == RATE:  # a tiny rate with a sharp choice rule is a narrow optimum, which an even search misses
        value = low + math.expm1(position * math.log(101)) / 100 * (high - low)
    else:
        value = low + position * (high - low)
    return min(max(value * unit, least), most)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    scale: int = LINEAR
    whole: bool = False
    unit: float = 1.0

    def at(self, position: float) -> float:
        if position in (0, 1):
            return (int if self.whole else float)(self.high if position else self.low)
        value = value_at(float(position), self.low, self.high, self.scale, self.unit)
        return round(value) if self.whole else value


@dataclass(frozen=True)
class Model:
    label: str
    kind: Any
    fixed: dict[str, Any]
    free: dict[str, Range]

    def values(self, positions: Floats) -> dict[str, float]:
        return {name: span.at(position) for (name, span), position in zip(self.free.items(), positions, strict=True)}

    def typical_values(self, positions: Floats) -> dict[str, float]:
        """Like `values`, with rates spread evenly, as a population's might be."""
        even = {name: replace(span, scale=LINEAR) if span.scale == RATE else span for name, span in self.free.items()}
        return replace(self, free=even).values(positions)

    def holding(self, name: str, value: float) -> "Model":
        free = {other: span for other, span in self.free.items() if other != name}
        return replace(self, fixed=self.fixed | {name: value}, free=free)

    @property
    def held(self) -> dict[str, Any]:
        """Every single value that is not estimated, defaults included."""
        defaults = lookup.agent_keywords(self.kind) or {}
        return {name: it for name, it in (defaults | self.fixed).items() if name not in self.free and np.isscalar(it)}

    def build(self, env: Any, values: Mapping[str, float]) -> Any:
        return self.kind(env, **self.fixed, **values)


def parse_agents(agents: Agents) -> list[tuple[str, Any, dict[str, Any]]]:
    """Return the label, the class and the own keywords of each agent."""
    found = []
    for agent in [agents] if isinstance(agents, str | type) else agents:
        name, own = parse_call(agent) if isinstance(agent, str) else (agent, {})
        kind = lookup.find_agent(name)
        if reason := getattr(kind, "why_not_fitted", None):
            raise ValueError(f"{kind.__name__} cannot be fitted: {reason}")
        if not hasattr(kind, "action_probabilities"):
            raise ValueError(f"{lookup.agent_name(kind)} has no action_probabilities, so it cannot be fitted")
        found.append((kind.__name__ + (agent[agent.index("(") :] if own and isinstance(agent, str) else ""), kind, own))
    if not found or len({label for label, _, _ in found}) < len(found):
        raise ValueError("give one or more agents, each once")
    return found


def shown_to(kinds: Iterable[type]) -> dict[str, Array]:
    """Return the features and the feedback that any of these agents declares."""
    declared = [arrays_of(kind) for kind in kinds if issubclass(kind, Agent)]
    arrays = {name: array for own in declared for name, array in own.items()}
    return {name: array for name, array in arrays.items() if array.role in ("feature", "feedback")}


def models_for(agents: Agents, fixed: Mapping[str, Any], free: Free, world: World) -> list[Model]:
    """Return the models. `fixed` and `free` apply to every agent that has the parameter, unless it says otherwise."""
    parsed = parse_agents(agents)
    ranges = dict(free) if isinstance(free, Mapping) else dict.fromkeys([free] if isinstance(free, str) else free)
    known = {kind: lookup.agent_keywords(kind) for _, kind, _ in parsed}
    if both := fixed.keys() & ranges.keys():
        raise ValueError(f"{both.pop()} is both fixed and free")
    if None not in known.values():
        for name in [*fixed, *ranges]:
            checks.one_of("parameter", name, {name: None for names in known.values() for name in names or ()})

    models = []
    for label, kind, own in parsed:
        declared, names = parameters_of(kind) if issubclass(kind, Agent) else {}, known[kind]
        for name in own if names is not None else ():
            checks.one_of(f"parameter of {kind.__name__}", name, names or ())
        freed = {name: None for name, value in own.items() if isinstance(value, str) and value == "free"}
        held = {name: it for name, it in fixed.items() if names is None or name in names} | own
        held = {name: value for name, value in held.items() if name not in freed}
        wanted: dict[str, Any] = {name: None for name, it in declared.items() if it.free and it.fit_range}
        wanted |= freed | {name: span for name, span in ranges.items() if names is None or name in names}
        spans = {
            name: _range(name, span, declared.get(name), world) for name, span in wanted.items() if name not in held
        }
        models.append(Model(label, kind, held, spans))
    return models


def _range(name: str, given: tuple[float, float] | None, declared: Parameter | None, world: World) -> Range:
    declared = declared or Parameter(None, float)
    if declared.kind not in (float, int):
        raise ValueError(f"{name} is not a number, so it cannot be free: fit one agent for each of its values")
    layout, rewards = world.layout, world.reward_range if declared.in_rewards else None
    unit = 1 if rewards is None else float(np.abs(rewards).max()) or 1.0
    usual = declared.fit_range(layout) if callable(declared.fit_range) else declared.fit_range
    span = given or (usual and (unit * usual[0], unit * usual[1]))
    if span is None or np.shape(span) != (2,):
        raise ValueError(f"{name} needs a range to be fitted in: give it as --free {name}=low:high")
    low, high = (declared.checked(name, bound) for bound in span)
    scale = SCALES.index(declared.scale) if low > 0 or declared.scale == "rate" else LINEAR
    if not low <= high or (math.isinf(high) and scale != INVERSE):
        raise ValueError(f"the range of {name} must be finite and rise, not {low} to {high}")
    return Range(low, high, scale, declared.kind is int, unit)
