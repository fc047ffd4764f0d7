"""Reading a spec from a file."""

import json
import tomllib
from pathlib import Path
from typing import Any

from wishful_gym import storage
from wishful_gym.sweeps.spec import SpecError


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
