"""Which agent each agent's gain is measured from."""

from wishful_gym import checks
from wishful_gym.sweeps.settings import Setting, shown
from wishful_gym.sweeps.spec import Spec, SpecError, at


def baselines_of(spec: Spec, agents: list[Setting]) -> dict[Setting, Setting]:
    """Return the agent that each agent's gain is measured from."""
    if isinstance(spec.baseline, str):
        return dict.fromkeys(agents, _named(spec.baseline, agents))
    if spec.baseline is not None:
        return _twins_with(spec.baseline, agents)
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
