"""The flags of `wishful-gym run`, as specs."""

import hashlib
import re
from pathlib import Path
from typing import Any

from wishful_gym import checks
from wishful_gym.catalog import calls, lookup
from wishful_gym.sweeps import spec, spec_files
from wishful_gym.sweeps.plan import Plan


def jobs(
    files: list[Path],
    worlds: list[str],
    agents: list[str],
    fixed: list[str] | None,
    vary: list[str] | None,
    keys: dict[str, Any],
    out: Path | None,
) -> list[tuple[dict[str, Any], Path]]:
    """Return each spec with its folder. All are checked before any is run."""
    keys = {name: value for name, value in keys.items() if value is not None}
    if "=" in keys.get("baseline", "") and " " not in keys["baseline"]:
        keys["baseline"] = calls.parse_settings([keys["baseline"]])
    if not files:
        if not (worlds and agents):
            raise ValueError("give a spec file, or both --env and --agent; `wishful-gym list` shows the names")
        content = _from_flags(worlds, agents, fixed, vary) | keys
        return [
            (content, out or default_folder(f"{content['worlds'][0]['id']}-{content['agents'][0]['name']}", content))
        ]
    if worlds or agents or fixed or vary:
        raise ValueError("give worlds and agents in a spec file or by flags, not both")
    found = []
    for file in files:
        content = spec_files.read(file) | keys
        try:
            Plan(spec.parse(content))
        except spec.SpecError as error:
            raise spec.SpecError(f"{file}: {error}") from None
        folder = default_folder(file.stem, content)
        found.append((content, folder if out is None else out if len(files) == 1 else out / folder.name))
    return found


def default_folder(name: str, identity: object) -> Path:
    """Return a folder that the same job always gets, and no other job does."""
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:6]
    return Path("results", f"{re.sub(r'[^A-Za-z0-9-]+', '_', name)[:60]}-{digest}")


def _from_flags(
    worlds: list[str], agents: list[str], fixed: list[str] | None, vary: list[str] | None
) -> dict[str, Any]:
    content: dict[str, Any] = {
        group: [{"vary": {}} | spec.as_entry(key, text) for text in texts]
        for group, key, texts in (("worlds", "id", worlds), ("agents", "name", agents))
    }
    if not (fixed or vary):
        return content
    takers = [(entry, lookup.world_keywords(entry["id"]) or {}) for entry in content["worlds"]]
    takers += [(entry, lookup.agent_keywords(lookup.find_agent(entry["name"])) or {}) for entry in content["agents"]]
    varied = {name: calls.parse_list(text) for name, text in calls.parse_pairs(vary, "--vary").items()}
    for is_varied, values in ((False, calls.parse_settings(fixed)), (True, varied)):
        for name, value in values.items():
            checks.one_of("parameter", name, {name: None for _, known in takers for name in known})
            for entry, known in takers:
                if name in known and (is_varied or name not in entry):
                    (entry["vary"] if is_varied else entry)[name] = value
    return content
