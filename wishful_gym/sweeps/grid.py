"""A spec, checked and laid out as the worlds and agents that it ranges over, with each agent's baseline."""

import inspect
from collections.abc import Iterator
from contextlib import nullcontext

from pydantic import ConfigDict, TypeAdapter, ValidationError

from wishful_gym.agents import Agent
from wishful_gym.catalog.agents import (
    AGENTS,
    TRAINING,
    AgentKind,
    agent_keywords,
    agent_name,
    algorithm_class,
    algorithm_parameters,
    find_agent,
    is_algorithm,
    is_training_function,
    split_agent_name,
    training_settings,
)
from wishful_gym.catalog.loading import MAIN, Importer, importer_for, one_call
from wishful_gym.catalog.worlds import world_id, world_keywords, world_spec
from wishful_gym.core import checks
from wishful_gym.core.fields import parameters_of
from wishful_gym.mdp.model import MDP
from wishful_gym.output.logs import is_number
from wishful_gym.sweeps import worlds
from wishful_gym.sweeps.cells import Cell, Setting, hparams, settings_of, shown, titles
from wishful_gym.sweeps.spec import BYTES_PER_ROW, AgentEntry, Entry, Spec, SpecError, WorldEntry, at
from wishful_gym.worlds.builtin.sampled_job_market import SampledJobMarket, check_size

MOST_CELLS_WITH_PICTURES = 50


class Grid:
    """Every world and agent of a spec. Raises `SpecError` for any mistake that can be found without doing the work."""

    @one_call()
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        rows = sum(entry.size for entry in spec.worlds) * sum(entry.size for entry in spec.agents)
        checks.fits_in_memory(f"a sweep of {rows:,} cells", rows * BYTES_PER_ROW)
        self.worlds = [world for index, entry in enumerate(spec.worlds) for world in self._worlds_of(entry, index)]
        for world in self.worlds:
            with at(f"worlds[{world.entry}]"):
                _try_world(world, spec.seed)
                worlds.check_is_repeatable(world, spec.seed)
        self.agents = [agent for index, entry in enumerate(spec.agents) for agent in self._agents_of(entry, index)]
        self.baselines = baselines_of(spec.baseline, self.agents)
        trainings = sum(agent.is_trained for agent in self.agents) * (spec.seeds - 1)
        self.cell_count = len(self.worlds) * (len(self.agents) + trainings)
        checks.fits_in_memory(f"a sweep of {self.cell_count:,} cells", self.cell_count * BYTES_PER_ROW)

    def cells(self, is_logged: bool = False) -> Iterator[Cell]:
        """Yield cells world by world, baselines first, so that only their samples need be held."""
        spec = self.spec
        baselines = set(self.baselines.values())
        agents = sorted(self.agents, key=lambda agent: agent not in baselines)
        pictures = self.cell_count <= MOST_CELLS_WITH_PICTURES
        named = titles(self.worlds) | titles(agents)
        numeric = self._numeric_hparams() if is_logged else frozenset()
        for world in self.worlds:
            trained = [training_settings(it.kind, world.kind.id, it.keywords) for it in agents if it.is_trained]
            span = max((settings["total_timesteps"] for settings in trained), default=0)
            for agent in agents:
                for training in range(spec.seeds if agent.is_trained else 1):
                    which = f" seed={spec.seed + training}" if agent.is_trained else ""
                    yield Cell(
                        world=world,
                        agent=agent,
                        training=training,
                        seed=spec.seed,
                        seeds=spec.seeds,
                        runs=spec.runs,
                        episodes=spec.episodes,
                        method=spec.method,
                        span=span,
                        pictures=pictures,
                        title=f"{named[agent]}{which} in {named[world]}",
                        numeric_hparams=numeric,
                    )

    def as_stored(self) -> dict[str, object]:
        content = dict(self.spec)
        return content | {key: [dict(entry) for entry in content[key]] for key in ("worlds", "agents")}

    def _numeric_hparams(self) -> frozenset[str]:
        # Every world and every agent appears in one of these pairs, which are far fewer than the cells.
        pairs = [(world, self.agents[0]) for world in self.worlds] + [(self.worlds[0], agent) for agent in self.agents]
        pairs += [(world, agent) for agent in self.agents if agent.is_trained for world in self.worlds]
        return frozenset(name for pair in pairs for name, value in hparams(*pair).items() if is_number(value))

    def _worlds_of(self, entry: WorldEntry, index: int) -> Iterator[Setting]:
        with at(f"worlds[{index}].id"):
            kind = world_spec(entry.id)
            known = world_keywords(kind)
        if known is not None:
            _check_names(entry, [*known, "max_episode_steps"], f"worlds[{index}]")
        if callable(entry.id):
            return settings_of(entry, index, kind.id, kind=kind, name=entry.id, importer=None, markets=entry.markets)
        name = world_id(entry.id, kind)
        importer = _importer(name.rpartition(":")[0])
        with at(f"worlds[{index}].id"), importer.active() if importer else nullcontext():
            kind, wrappers = worlds.with_wrappers_loaded(kind)
        return settings_of(
            entry, index, name, kind=kind, name=name, importer=importer, markets=entry.markets, wrappers=wrappers
        )

    def _agents_of(self, entry: AgentEntry, index: int) -> Iterator[Setting]:
        with at(f"agents[{index}].name"):
            kind = find_agent(entry.name)
        _check_agent(entry, kind, f"agents[{index}]")
        self._try_names(entry, kind, f"agents[{index}]")
        importer = _importer(split_agent_name(entry.name)[0]) if isinstance(entry.name, str) else None
        return settings_of(entry, index, agent_name(kind), kind=kind, name=entry.name, importer=importer)

    def _try_names(self, entry: AgentEntry, kind: AgentKind, place: str) -> None:
        """Catch a misspelt name, such as of beliefs, that only a world can tell from a good one."""
        if not isinstance(kind, type) or kind not in AGENTS.values():
            return
        for name, value, where in _values(entry, place):
            if isinstance(value, str) and parameters_of(kind)[name].kind is None:
                self._build_in_some_world(kind, {name: value}, where)

    def _build_in_some_world(self, kind: type, keywords: dict[str, str], where: str) -> None:
        errors = []
        for world in self.worlds:
            try:
                kind(worlds.make(world, self.spec.seed), **keywords)
                return
            except (TypeError, ValueError) as error:
                errors.append(error)
        raise SpecError(f"{where}: {errors[0]}")


def _importer(place: str) -> Importer | None:
    return importer_for(place) if place and place not in MAIN else None


def _values(entry: Entry, place: str) -> Iterator[tuple[str, object, str]]:
    """Yield the name, the value and the place in the spec of every keyword, fixed or varied."""
    for name, value in entry.fixed.items():
        yield name, value, f"{place}.{name}"
    for name, values in entry.vary.items():
        if name in entry.fixed:
            raise SpecError(f"{place}: {name} is both fixed and varied")
        for position, value in enumerate(values):
            yield name, value, f"{place}.vary.{name}[{position}]"


def _check_names(entry: Entry, known: list[str], place: str) -> None:
    for name, _, where in _values(entry, place):
        if name not in known:
            raise SpecError(f"{where}: " + checks.unknown("parameter", name, [*known, *type(entry).model_fields]))


def _try_world(world: Setting, seed: int) -> None:
    env = worlds.make(world, seed)
    if not isinstance(env, MDP):
        env.close()
    if world.markets:
        task = getattr(env, "task", None)
        if not isinstance(task, SampledJobMarket):
            raise ValueError("markets applies to SampledJobMarket-v0 alone, with no max_episode_steps")
        check_size(world.markets, task.jobs)


def _check_agent(entry: AgentEntry, kind: AgentKind, place: str) -> None:
    with at(f"{place}.name"):
        known = agent_keywords(kind)
    if known is not None:
        _check_names(entry, list(known), place)
    for name, value, where in _values(entry, place):
        with at(where):
            if is_algorithm(kind) or (is_training_function(kind) and name == "total_timesteps"):
                _check_training(kind, name, value)
            elif isinstance(kind, type) and issubclass(kind, Agent) and name in parameters_of(kind):
                parameters_of(kind)[name].checked(name, value)


def _check_training(algorithm: AgentKind, name: str, value: object) -> None:
    if name in ("total_timesteps", "n_envs"):
        checks.whole(name, value, 1)
        return
    if name == "policy":
        if not isinstance(value, type | None):
            checks.one_of("policy", value, getattr(algorithm_class(algorithm), "policy_aliases", [value]))
        return
    own = algorithm_parameters(algorithm)
    expected = own[name].annotation if name in own else type(TRAINING[name])
    if expected is inspect.Parameter.empty or isinstance(expected, str):
        return
    try:
        TypeAdapter(expected, config=ConfigDict(strict=True, arbitrary_types_allowed=True)).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input should", "must")
        raise TypeError(f"{problem}, not {value!r}") from None


def baselines_of(baseline: str | dict[str, object] | None, agents: list[Setting]) -> dict[Setting, Setting]:
    """Return the agent that each agent's gain is measured from."""
    if isinstance(baseline, str):
        return dict.fromkeys(agents, _named(baseline, agents))
    if baseline is not None:
        return _twins_with(baseline, agents)
    if unbiased := _unbiased_values_tried(agents):
        return _twins_with(unbiased, agents)
    return dict.fromkeys(agents, agents[0]) if len(agents) > 1 else {}


def unbiased_values(agents: list[Setting]) -> dict[str, object]:
    """Return the keywords that these agents declare to be biases, each with the value that means no bias."""
    found: dict[str, object] = {}
    for agent in agents:
        found |= getattr(agent.kind, "unbiased", {})
    return found


def _unbiased_values_tried(agents: list[Setting]) -> dict[str, object]:
    return {
        name: value
        for name, value in unbiased_values(agents).items()
        if any(name in agent.varied and agent.columns[name] == value for agent in agents)
    }


def _named(name: str, agents: list[Setting]) -> Setting:
    named = [agent for agent in agents if name.lower() in (agent.label.lower(), str(agent).lower())]
    if not named:
        raise SpecError(checks.unknown("baseline", name, {agent.label for agent in agents}))
    if len(named) > 1:
        raise SpecError(f"baseline {name!r} fits {len(named)} agents: give the one you mean a label")
    return named[0]


def _twins_with(wanted: dict[str, object], agents: list[Setting]) -> dict[Setting, Setting]:
    """Pair each agent with the one of its own entry that has the wanted values, and is otherwise the same."""
    varied = {name for agent in agents for name in agent.varied}
    for name in wanted:
        with at("baseline"):
            checks.one_of("varied parameter", name, varied)
    changes = {name: shown(name, value, 0) for name, value in wanted.items()}

    def key(agent: Setting, columns: dict[str, object]) -> tuple[object, ...]:
        return agent.entry, *(columns[name] for name in agent.varied)

    by_key = {key(agent, agent.columns): agent for agent in agents}
    twins = {}
    for agent in agents:
        twin = by_key.get(key(agent, agent.columns | changes))
        if twin and changes.keys() & agent.varied:
            twins[agent] = twin
    if not twins:
        raise SpecError(f"baseline: no agent has {wanted}; add those values to `vary`")
    return twins
