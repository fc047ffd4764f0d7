"""How an agent declares its parameters and its memory. Checks, listings and fitting all read these."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from wishful_gym import checks
from wishful_gym.checks import MAX_MAGNITUDE

SCALES = ("linear", "log", "inverse", "rate")
SLIP_RANGE = (0.001, 1.0)  # for fitting; an estimate of 0 would make any later slip impossible


@dataclass(frozen=True)
class Parameter:
    default: Any
    kind: type | None
    """float, int or str for a value that is checked here; None for one that the agent checks itself."""
    low: float = -MAX_MAGNITUDE
    high: float = MAX_MAGNITUDE
    options: tuple[str, ...] = ()
    fit_range: tuple[float, float] | None = None
    free: bool = False
    scale: str = "linear"
    in_rewards: bool = False

    def checked(self, name: str, value: Any) -> Any:
        if self.kind is None or (value is None and self.default is None):
            return value
        if self.kind is str:
            return checks.one_of(name, value, self.options)
        if self.kind is int:
            return checks.whole(name, value, int(self.low), self.high)
        return checks.number(name, value, self.low, self.high)


def parameter(
    default: Any,
    low: float = -MAX_MAGNITUDE,
    high: float = MAX_MAGNITUDE,
    *,
    whole: bool = False,
    fit_range: tuple[float, float] | None = None,
    free: bool = True,
    scale: str = "linear",
    in_rewards: bool = False,
) -> Any:
    """Declare a number from `low` to `high`.

    Args:
        whole: whether it is an integer.
        fit_range: where `fit` searches, if not everywhere between the bounds.
        free: whether `fit` estimates it without being asked.
        scale: how `fit` spreads its search: "linear", "log", "inverse", or "rate" (finer near the lower bound).
        in_rewards: whether it is in units of reward. `fit_range` then counts in the largest reward's size.
    """
    if fit_range is None and low > -MAX_MAGNITUDE and high < MAX_MAGNITUDE:
        fit_range = (low, high)
    checks.one_of("scale", scale, SCALES)
    declared = Parameter(default, int if whole else float, low, high, (), fit_range, free, scale, in_rewards)
    return dataclasses.field(default=default, metadata={"parameter": declared})


def option(default: str, *others: str) -> Any:
    """Declare a choice among names."""
    declared = Parameter(default, str, options=(default, *others))
    return dataclasses.field(default=default, metadata={"parameter": declared})


def table(*shape: str | int, init: Literal[False] = False) -> Any:
    """Declare an array that a learner writes to, zero at birth. An axis is a size or an attribute's name."""
    return dataclasses.field(init=init, repr=False, metadata={"shape": shape})


def constant(*, init: Literal[False] = False) -> Any:
    """Declare a number or an array that `prepare` works out, and that compiled methods may read."""
    return dataclasses.field(init=init, repr=False, metadata={"constant": True})


def _parameters_of(kind: Any) -> dict[str, Parameter]:
    """Return the keywords of an agent class, `seed` aside. One annotated `float` is a plain number."""
    return {
        field.name: field.metadata.get("parameter")
        or Parameter(field.default, float if field.type in (float, "float") else None)
        for field in dataclasses.fields(kind)
        if field.init and field.name != "seed"
    }


parameters_of: Callable[[type], dict[str, Parameter]] = functools.cache(_parameters_of)
