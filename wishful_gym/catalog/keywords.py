"""Which keywords a class or a function takes."""

import inspect
from collections.abc import Callable


def keywords_of(factory: Callable[..., object]) -> dict[str, object] | None:
    """Return each keyword with its default, or None if it takes any."""
    listed = inspect.signature(factory).parameters.values()
    if any(one.kind is one.VAR_KEYWORD for one in listed):
        return None
    return {one.name: one.default for one in listed}
