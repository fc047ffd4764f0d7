"""A model to fit: an agent, the parameters held fixed, and the ranges of those that are free."""

import functools
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents import Agent
from wishful_gym.catalog.agents import AgentCall, agent_keywords, agent_name, as_agent
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.core.fields import Array, Parameter, arrays_of, parameters_of
from wishful_gym.fitting.likelihood.formulas import Formula, parse_effects
from wishful_gym.fitting.likelihood.ranges import Range, fill_values, range_of
from wishful_gym.trials.trials import Played, Trials
from wishful_gym.worlds.world import world_of

Agents = str | type | Sequence[str | type]
Free = Iterable[str] | Mapping[str, tuple[float, float] | None]


class PointEstimate(NamedTuple):
    values: dict[str, float]
    """One set of parameters that stands for the participant."""
    columns: dict[str, Any]
    """What can be said of them: no value for a parameter on a plateau, and intervals and flags."""


@dataclass(frozen=True)
class Model:
    label: str
    kind: Any
    fixed: dict[str, Any]
    asked: dict[str, tuple[float, float] | None]
    """The free parameters, with any range that the user gave."""
    free: dict[str, Range] = field(default_factory=dict)
    stake: float = 1.0
    """The size of a typical reward."""
    effects: dict[str, Formula] = field(default_factory=dict)
    correlated: bool = False

    @property
    def declared(self) -> dict[str, Parameter]:
        return parameters_of(self.kind) if issubclass(self.kind, Agent) else {}

    @functools.cached_property
    def middle(self) -> dict[str, float]:
        return self.values([0.5] * len(self.free))

    def suited_to(self, data: Trials) -> "Model":
        """Return the model with ranges in the units of these people's median one, whom no outlier can move."""
        amounts = [self._amounts_in(data, choices) for choices in data.by_subject.values()]
        stake = _median_size([_typical_size(own) for own in amounts])
        gap = _median_size([_typical_size(own - np.sort(own)[len(own) // 2]) or stake for own in amounts])
        longest = max((world.layout for world in data.worlds), key=lambda layout: layout.steps or 0)
        free = {}
        for name, given in self.asked.items():
            declared = self.declared.get(name) or Parameter(None, float)
            unit: float = 1
            if declared.in_rewards and declared.usual:
                unit = stake if declared.in_rewards == "level" else gap
            elif declared.in_rewards:
                extremes = [world.reward_range for world in data.worlds]
                unit = _median_size([np.abs(it).max() for it in extremes if it is not None])
            free[name] = range_of(name, given, declared, longest, unit)
        return replace(self, free=free, stake=stake)

    def for_population(self) -> "Model":
        return replace(self, free={name: span.for_population() for name, span in self.free.items()})

    def plausible(self) -> "Model":
        return replace(self, free={name: span.plausible() for name, span in self.free.items()})

    def values(self, positions: Floats | Sequence[float]) -> dict[str, float]:
        return self.named(self.values_at(np.array([positions], float))[0])

    def values_at(self, positions: Floats) -> Floats:
        """Return the parameters for a batch of positions, shape (sets, parameters)."""
        if self._shaped_axes:
            positions = positions.copy()
            for axis, span in self._shaped_axes:
                positions[:, axis] = span.along(positions[:, axis])
        values = np.empty(positions.shape)
        compiled.kernel(fill_values)(positions, self._spans, values)
        if self.unit_free_axes:
            converted = self._converted(values)
            for name, axis in self.unit_free_axes.items():
                values[:, axis] = converted[name].clip(self.free[name].low, self.free[name].high)
        return values

    def positions_of(self, values: Mapping[str, Floats], others: Floats) -> Floats:
        """Return the positions `others`, with those of the named parameters moved to these values, by bisection."""
        positions = others.copy()
        for name in sorted(values, key=lambda it: it in self.unit_free_axes):  # which depend on the rest
            axis = list(self.free).index(name)
            positions[:, axis] = 0.5
            for step in 0.5 ** np.arange(2, 18):
                positions[:, axis] += step * np.sign(values[name] - self.values_at(positions)[:, axis])
        return positions

    @functools.cached_property
    def unit_free_axes(self) -> dict[str, int]:
        """The parameters whose open ranges are those of a unit-free form, which the agent converts."""
        if not hasattr(self.kind, "from_unit_free"):
            return {}
        converted, spans = self._converted(np.ones((1, len(self.free)))), enumerate(self.free.items())
        return {name: axis for axis, (name, span) in spans if name in converted and span.is_open}

    def _converted(self, values: Floats) -> dict[str, Floats]:
        held = {name: np.asarray(self.fixed.get(name, it.default)) for name, it in self.declared.items()}
        with np.errstate(over="ignore"):
            return dict(self.kind.from_unit_free(held | dict(zip(self.free, values.T, strict=True)), self.stake))

    @functools.cached_property
    def _spans(self) -> Floats:
        return np.array([span.numbers for span in self.free.values()]).reshape(-1, 9)

    @functools.cached_property
    def _shaped_axes(self) -> list[tuple[int, Range]]:
        return [(axis, span) for axis, span in enumerate(self.free.values()) if span.shape]

    def _amounts_in(self, data: Trials, choices: np.ndarray) -> Floats:
        """Return a person's rewards, or the features that stand for them."""
        entries = world_of(data.env).layout.feature_entries
        columns = [column for name in getattr(self.kind, "stakes", ()) for column in entries.get(name, ())]
        return np.ravel(data.shown[choices["row"]][:, columns] if columns else choices["reward"])

    def named(self, values: Floats | Sequence[float]) -> dict[str, float]:
        return {name: span.as_kind(value) for (name, span), value in zip(self.free.items(), values, strict=True)}

    def held(self, env: Played, has_next_states: bool) -> dict[str, Any]:
        """Return every single value that is not estimated, defaults included."""
        values = (agent_keywords(self.kind) or {}) | self.fixed
        if issubclass(self.kind, Agent):
            values |= self.build(env, self.middle)._defaults_in_effect(has_next_states)
        return {name: value for name, value in values.items() if name not in self.free and np.isscalar(value)}

    def check_defaults(self, data: Trials) -> None:
        """Let the agent refuse defaults that would mislead with rewards of this range, outliers aside."""
        if hasattr(self.kind, "check_defaults") and len(rewards := data.steps["reward"][data.steps["teaches"]]):
            declared = world_of(data.env).reward_range if world_of(data.env).has_task else None
            low, high = np.quantile(rewards, [0.02, 0.98], method="nearest") if declared is None else declared
            self.build(data.first_env(), self.middle).check_defaults(set(self.free), set(self.fixed), low, high)

    def build(self, env: Played, values: Mapping[str, float]) -> Any:
        return self.kind(env, **self.fixed, **values)


def _typical_size(amounts: Floats) -> float:
    """Return the upper quartile of the sizes that are not 0."""
    sizes = np.sort(np.abs(amounts[amounts != 0]))
    return float(sizes[(len(sizes) - 1) * 3 // 4]) if len(sizes) else 0.0


def _median_size(sizes: list[float]) -> float:
    return float(statistics.median_low([size for size in sizes if size] or [1.0]))


def parse_agents(agents: Agents) -> list[AgentCall]:
    """Return the label, the class and the own keywords of each agent."""
    found = []
    for agent in [agents] if isinstance(agents, str | type | Mapping | Agent) else agents:
        if not isinstance(agent, str) and not callable(agent):
            advice = "give its class or its name, and set its parameters with `fixed` or as in 'QLearning(slip=0.1)'"
            raise TypeError(f"an agent to fit cannot be a {type(agent).__name__} object: {advice}")
        call = as_agent(agent)
        kind = call.kind
        if reason := getattr(kind, "why_not_fitted", None):
            raise ValueError(f"{kind.__name__} cannot be fitted: {reason}")
        if not hasattr(kind, "action_probabilities"):
            raise ValueError(f"{agent_name(kind)} has no action_probabilities, so it cannot be fitted")
        found.append(call)
    if not found or len({label for label, _, _ in found}) < len(found):
        raise ValueError("give one or more agents, each once")
    return found


def shown_to(kinds: Iterable[type]) -> dict[str, Array]:
    """Return the features and the feedback that any of these agents declares."""
    declared = [arrays_of(kind) for kind in kinds if issubclass(kind, Agent)]
    arrays = {name: array for own in declared for name, array in own.items()}
    return {name: array for name, array in arrays.items() if array.role in ("feature", "feedback")}


def effects_for(parsed: list[AgentCall], effects: object) -> list[dict[str, Formula]]:
    """Return each agent's effects: its own if it names any, and otherwise those on the parameters that it has."""
    shared, found = parse_effects(effects), []
    _check_names("parameter", shared, [call.kind for call in parsed])
    for _, kind, own in parsed:
        open_to = {name: terms for name, terms in _taken_by(kind, shared).items() if own.get(name, "free") == "free"}
        found.append(parse_effects(own["effects"]) if "effects" in own else open_to)
    for name in shared.keys() - {name for own in found for name in own}:
        raise ValueError(f"the effects on {name} apply to no agent: each fixes it, or has effects of its own")
    return found


def _check_names(what: str, names: Iterable[str], kinds: list[Any]) -> None:
    """Refuse a name that none of these agents takes."""
    known = [agent_keywords(kind) for kind in kinds]
    for name in names if None not in known else ():
        checks.one_of(what, name, {keyword: None for own in known for keyword in own or ()})


def _taken_by(kind: Any, by_name: Mapping[str, Any]) -> dict[str, Any]:
    known = agent_keywords(kind)
    return {name: it for name, it in by_name.items() if known is None or name in known}


def ranges_in(free: Free) -> dict[str, tuple[float, float] | None]:
    return dict(free) if isinstance(free, Mapping) else dict.fromkeys([free] if isinstance(free, str) else free)


def models_for(
    parsed: list[AgentCall],
    fixed: Mapping[str, Any],
    free: Free,
    data: Trials,
    effects: Sequence[dict[str, Formula]] = (),
    correlated: bool = False,
) -> list[Model]:
    """Return the models. `fixed` and `free` apply to every agent that has the parameter, unless it says otherwise."""
    ranges = ranges_in(free)
    if both := fixed.keys() & ranges.keys():
        raise ValueError(f"{both.pop()} is both fixed and free")
    _check_names("parameter", [*fixed, *ranges], [call.kind for call in parsed])

    models = []
    for (label, kind, given), formulas in zip(parsed, effects or [{}] * len(parsed), strict=True):
        own = {name: value for name, value in given.items() if not (effects and name == "effects")}
        declared = parameters_of(kind) if issubclass(kind, Agent) else {}
        _check_names(f"parameter of {kind.__name__}", [*own, *formulas], [kind])
        freed = {name: None for name, value in own.items() if isinstance(value, str) and value == "free"}
        held = {name: value for name, value in (_taken_by(kind, fixed) | own).items() if name not in freed}
        wanted: dict[str, tuple[float, float] | None] = {
            name: None for name, it in declared.items() if it.free and (it.usual or it.fit_range)
        }
        wanted |= freed | _taken_by(kind, ranges)
        if both := held.keys() & formulas.keys():
            raise ValueError(f"{both.pop()} is fixed, so it can have no effects")
        wanted |= {name: None for name in formulas if name not in wanted}
        asked = {name: span for name, span in wanted.items() if name not in held}
        models.append(Model(label, kind, held, asked, effects=formulas, correlated=correlated).suited_to(data))
    return models
