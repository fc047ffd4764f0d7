"""Which keywords a class or a function takes."""

import inspect
from typing import Any


def keywords_of(factory: Any) -> dict[str, Any] | None:
    listed = inspect.signature(factory).parameters.values()
    if any(one.kind is one.VAR_KEYWORD for one in listed):
        return None
    return {one.name: one.default for one in listed}
