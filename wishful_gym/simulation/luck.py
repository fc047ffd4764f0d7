"""The keys from which a simulation draws. They depend on the seed, the run and the episode, and on nothing else.

So threads change nothing, compared agents meet the same luck, and a run in plain Python repeats a compiled one.
"""

from typing import Any

from wishful_gym.compiled import skip, substream

_WORLD, _CHOICES, _AGENT = range(3)


def world_key(key: Any, run: Any, episode: Any, steps: int) -> Any:
    """Return the key of an episode's start. Its steps have the keys that follow."""
    return skip(substream(substream(key, run), _WORLD), episode * (steps + 1))


def choice_key(key: Any, run: Any, episode: Any, steps: int) -> Any:
    """Return the key of an episode's first choice."""
    return skip(substream(substream(key, run), _CHOICES), episode * steps + 1)


def agent_bits(key: Any, run: Any) -> Any:
    """Return the first bits of the agent's own `rng`."""
    return substream(substream(key, run), _AGENT)
