"""Which agent each agent's gain is measured from."""

from typing import Any

from wishful_gym import checks
from wishful_gym.sweeps.settings import Setting, shown
from wishful_gym.sweeps.spec import Spec, SpecError, at

UNBIASED = {"bias": 0, "value_bias": 0, "beliefs": "realistic"}


def baselines_of(spec: Spec, agents: list[Setting]) -> dict[Setting, Setting]:
    """Return the agent that each agent's gain is measured from."""
    wanted = spec.baseline
    if wanted is None:
        varied = [entry.vary for entry in spec.agents]
        wanted = {
            name: value
            for name, value in UNBIASED.items()
            if any(value in [shown(name, it, 0) for it in vary.get(name, [])] for vary in varied)
        }
        if not wanted:
            return dict.fromkeys(agents, agents[0]) if len(agents) > 1 else {}
    if isinstance(wanted, str):
        named = [agent for agent in agents if wanted.lower() in (agent.label.lower(), str(agent).lower())]
        if not named:
            raise SpecError(checks.unknown("baseline", wanted, {agent.label for agent in agents}))
        if len(named) > 1:
            raise SpecError(f"baseline {wanted!r} fits {len(named)} agents: give the one you mean a label")
        return dict.fromkeys(agents, named[0])

    def key(agent: Setting, changes: dict[str, Any]) -> tuple[Any, ...]:
        return agent.entry, *((agent.columns | changes)[name] for name in agent.varied)

    for name in wanted:
        with at("baseline"):
            checks.one_of("varied parameter", name, {it for agent in agents for it in agent.varied})
    changes = {name: shown(name, value, 0) for name, value in wanted.items()}
    by_key = {key(agent, {}): agent for agent in agents}
    found = {agent: by_key.get(key(agent, changes)) for agent in agents if changes.keys() & agent.varied}
    if not any(found.values()):
        raise SpecError(f"baseline: no agent has {wanted}; add those values to `vary`")
    return {agent: baseline for agent, baseline in found.items() if baseline}
