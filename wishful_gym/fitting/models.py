"""A model to fit: an agent, the parameters held fixed, and the ranges of those that are free."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wishful_gym import checks
from wishful_gym.agents import Agent
from wishful_gym.catalog import lookup
from wishful_gym.catalog.calls import parse_call
from wishful_gym.checks import Floats
from wishful_gym.fields import Array, Parameter, arrays_of, parameters_of
from wishful_gym.fitting.ranges import Range, range_of
from wishful_gym.worlds.world import World

Agents = str | type | Sequence[str | type]
Free = Iterable[str] | Mapping[str, tuple[float, float] | None]


@dataclass(frozen=True)
class Model:
    label: str
    kind: Any
    fixed: dict[str, Any]
    asked: dict[str, tuple[float, float] | None]
    """The free parameters, with any range that the user gave."""
    free: dict[str, Range] = field(default_factory=dict)

    @property
    def declared(self) -> dict[str, Parameter]:
        return parameters_of(self.kind) if issubclass(self.kind, Agent) else {}

    @property
    def middle(self) -> dict[str, float]:
        return self.values([0.5] * len(self.free))

    def among(self, worlds: Sequence[World]) -> "Model":
        """Return the model with ranges that cover those of all these worlds."""
        free = {}
        for name, given in self.asked.items():
            spans = [range_of(name, given, self.declared.get(name), world) for world in worlds]
            largest = max(spans, key=lambda span: span.unit)
            free[name] = replace(largest, low=min(it.low for it in spans), high=max(it.high for it in spans))
        return replace(self, free=free)

    def for_population(self) -> "Model":
        return replace(self, free={name: span.for_population() for name, span in self.free.items()})

    def values(self, positions: Iterable[float]) -> dict[str, float]:
        return {name: span.at(position) for (name, span), position in zip(self.free.items(), positions, strict=True)}

    def named(self, values: Floats | Sequence[float]) -> dict[str, float]:
        return {name: span.as_kind(value) for (name, span), value in zip(self.free.items(), values, strict=True)}

    def held(self, env: Any, has_next_states: bool) -> dict[str, Any]:
        """Return every single value that is not estimated, defaults included."""
        values = (lookup.agent_keywords(self.kind) or {}) | self.fixed
        if issubclass(self.kind, Agent):
            values |= self.build(env, self.middle).defaults_in_effect(has_next_states)
        return {name: value for name, value in values.items() if name not in self.free and np.isscalar(value)}

    def build(self, env: Any, values: Mapping[str, float]) -> Any:
        return self.kind(env, **self.fixed, **values)


def parse_agents(agents: Agents) -> list[tuple[str, Any, dict[str, Any]]]:
    """Return the label, the class and the own keywords of each agent."""
    found = []
    for agent in [agents] if isinstance(agents, str | type | Mapping | Agent) else agents:
        if not isinstance(agent, str) and not callable(agent):
            advice = "give its class or its name, and set its parameters with `fixed` or as in 'QLearning(slip=0.1)'"
            raise TypeError(f"an agent to fit cannot be a {type(agent).__name__} object: {advice}")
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


def models_for(agents: Agents, fixed: Mapping[str, Any], free: Free, worlds: Sequence[World]) -> list[Model]:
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
        asked = {name: span for name, span in wanted.items() if name not in held}
        models.append(Model(label, kind, held, asked).among(worlds))
    return models
