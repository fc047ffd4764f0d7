"""What a sweep is asked to do, from Python or from a file."""

import json
import math
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import gymnasium as gym
import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from wishful_gym.catalog.calls import parse_call
from wishful_gym.core import checks, storage
from wishful_gym.mdp.model import MDP

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

BYTES_PER_ROW = 2_000


class SpecError(ValueError):
    """A mistake in a spec, with its place."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Turn a mistake into a `SpecError` that names its place in the spec."""
    try:
        yield
    except (TypeError, ValueError, KeyError, ModuleNotFoundError, gym.error.Error) as error:
        message, _, _ = str(error).partition(" was raised from the environment")  # Gymnasium adds every keyword
        raise SpecError(f"{place}: {message}") from None


def _listed(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range):
        checks.fits_in_memory(f"a sweep of {len(value):,} cells", len(value) * BYTES_PER_ROW)
    return list(value) if isinstance(value, range | tuple) else value


def as_entry(key: str, entry: object) -> dict[str, Any]:
    """Return a world or an agent as a dict, whether it is given as one, as a class, an MDP, a name or a call."""
    if isinstance(entry, Mapping):
        return dict(entry)
    if key == "id" and isinstance(entry, MDP):
        return {key: "Tabular-v0", "mdp": entry}
    if not (isinstance(entry, str) or callable(entry)):
        others = "an MDP, a class or function that makes an env" if key == "id" else "a class, a training function"
        raise ValueError(f"each must be a name, {others}, or a dict with `{key}` and keywords")
    name, keywords = parse_call(entry) if isinstance(entry, str) else (entry, {})
    return {key: name, **keywords}


def _entries(key: str) -> BeforeValidator:
    """Let a lone entry stand for a list of one."""

    def expand(value: object) -> object:
        entries = value if isinstance(value, list | tuple) else [value]
        return [as_entry(key, entry) for entry in entries]

    return BeforeValidator(expand)


Count = Annotated[int, BeforeValidator(_listed), Field(ge=1)]


class Entry(BaseModel):
    """A world or an agent. Keys that are not fields are its keywords."""

    model_config = ConfigDict(extra="allow", strict=True)

    label: str | None = None
    vary: dict[str, Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]] = {}

    @property
    def fixed(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def size(self) -> int:
        return math.prod(map(len, self.vary.values()))


class WorldEntry(Entry):
    id: str | Callable[..., Any]
    markets: Count | None = None


class AgentEntry(Entry):
    name: str | Callable[..., Any]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    format_version: Literal[1] = 1
    worlds: Annotated[list[WorldEntry], _entries("id"), Field(min_length=1)]
    agents: Annotated[list[AgentEntry], _entries("name"), Field(min_length=1)]
    seed: Annotated[int, BeforeValidator(_listed), Field(ge=0, lt=2**31)] = 0
    seeds: Count = 1
    runs: Count | None = None
    episodes: Count = 1
    method: Literal["auto", "simulate"] = "auto"
    baseline: str | dict[str, Any] | None = None
    tensorboard: bool = True


def parse(content: Mapping[str, object]) -> Spec:
    try:
        return Spec.model_validate(dict(content))
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        first = min(error.errors(), key=lambda it: it["type"] != "extra_forbidden")
        raise SpecError(_describe(first)) from None


def _describe(error: "ErrorDetails") -> str:
    # Pydantic's path also names the members of a union that it tried, which mean nothing to a user.
    path = [part for part in error["loc"] if part not in ("str", "callable") and "[" not in str(part)]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
    key = path[-1]
    if error["type"] == "extra_forbidden":
        return checks.unknown("key", key, Spec.model_fields)
    if error["type"] == "missing":
        near = checks.nearest(str(key), error["input"]) if len(path) > 1 else None
        hint = f"; did you mean {key!r} for {near!r}?" if near else ""
        return f"{place} is missing{hint}"
    problem = error["msg"].replace("Input should", "must").removeprefix("Value error, ")
    return f"{place}: {problem}, not {error['input']!r}"


def read(path: storage.PathLike) -> dict[str, Any]:
    """Return the content of a TOML spec, or of the spec.json that a run left in its folder."""
    path = Path(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
        content: dict[str, Any] = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
    except UnicodeDecodeError:
        raise SpecError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except ValueError as error:
        raise SpecError(f"{path} is not valid {'JSON' if path.suffix == '.json' else 'TOML'}: {error}") from None
    if "kind" in content and path.suffix == ".json":
        storage.check_format(path, "run", content)
        return dict(content["spec"])
    for key in ("worlds", "agents"):
        if key in content:
            content[key] = _beside(path.parent, content[key])
    return content


def _beside(folder: Path, entry: object) -> object:
    """Let the file or module of a world or an agent be found beside the spec that names it."""
    if isinstance(entry, list):
        return [_beside(folder, item) for item in entry]
    if isinstance(entry, dict):
        return entry | {key: _beside(folder, entry[key]) for key in ("id", "name") if key in entry}
    if not isinstance(entry, str):
        return entry
    name, _, _keywords = entry.partition("(")
    place = name.rpartition(":")[0].strip()
    stem = place.removesuffix(".py") if place.endswith(".py") else place.replace(".", "/")
    is_beside = place and any((folder / f"{stem}{ending}").is_file() for ending in (".py", "/__init__.py"))
    return entry.replace(place, str(folder / place), 1) if is_beside else entry
