"""Which column has which role: the one that was declared, or else the only one whose name says so."""

import re

import numpy as np
import pandas as pd

from wishful_gym.trials.io import spelling
from wishful_gym.trials.io.description import END_OF_EPISODE, NAMES, Description
from wishful_gym.trials.io.expressions import Expression
from wishful_gym.trials.io.sheet import Labels, Sheet, as_labels, listed
from wishful_gym.worlds.steps import RECORDED

Roles = dict[str, list[str]]  # the columns or expressions of each role that has any

# Programs add these by themselves, so they count only if no other name does. The first that varies is taken.
LAST_RESORTS = {"subject": "subid participantprivateid participantpublicid prolificpid id", "trial": "trialindex"}
MAYBE_STATES = ("type", "trialtype", "stim", "context", "pair")
LOSSES = ("loss", "losses", "lose", "lost", "punishment", "penalty")
SHOWN = "(arm|option|stim|stimulus|symbol|image|shape|item|cue|card|)"
STAGED = ("state", "action", "reward", "next_state", "terminated", "t")


def choice_names(description: Description) -> set[str]:
    """Return the keys of which one must be in the header."""
    given = description.stages[0].action if description.stages else description.action
    if not given:
        return set(NAMES["action"].split())
    words = [quoted or bare for quoted, bare in re.findall(r"`([^`]+)`|([^\W\d]\w*)", given[0])]
    is_expression = re.search(r"[`=<>+*%]", given[0])
    return set(map(spelling.key, [given[0], *(words if is_expression else ())]))


def find(sheet: Sheet, description: Description, reserved: list[str]) -> Roles:
    """Return the roles. `reserved` columns hold features, and so are not found by name."""
    declared = {role: given for role in NAMES if (given := getattr(description, role)) is not None}
    if description.stages:
        declared |= {role: [] for role in STAGED}
    if declared.get("terminated") == [END_OF_EPISODE]:
        declared["terminated"] = []
    # A condition for `terminated` may well speak of the action, which then keeps its own role.
    spoken_for = [texts for role, texts in declared.items() if role != "terminated" or all(it in sheet for it in texts)]
    spoken_for += [description.options or [], list(description.menus)]
    spoken_for += [stage.state + stage.action + stage.reward for stage in description.stages]
    named = [name for texts in spoken_for for text in texts for name in Expression(text, sheet).columns]
    free = [key for key in sheet.names if key not in map(spelling.key, named + reserved)]

    roles = {role: declared[role] if role in declared else by_name(sheet, role, free) for role in NAMES}
    if not roles["action"] and not description.stages:
        raise ValueError(
            f"no column holds the choices: name it with --action, or give the --separator. {columns_of(sheet)}"
        )
    for name in [*named, *(text for role in NAMES if role not in declared for text in roles[role])]:
        sheet.check_in_every_file(name)
    if "reward" not in declared and roles["reward"]:
        _refuse_losses(sheet, roles["reward"][0], free)
    return {role: texts for role, texts in roles.items() if texts}


def shown_in_our_file(sheet: Sheet) -> list[str]:
    """Return the keys of the features and the feedback in a table that we wrote, even if its world is unknown here.

    They lie between the fields of a step and the world. A study's labels follow, and have no role either.
    """
    keys, fields = list(sheet.names), [spelling.key(name) for name in RECORDED]
    first = keys.index("state") if "state" in keys else 0
    if keys[first : first + len(fields)] != fields or "world" not in keys:
        return []
    between = keys[first + len(fields) : len(keys) if "studyblock" in keys else keys.index("world")]
    return [key for key in between if key not in ("isscored", "teaches", "world")]


def refuse_overlooked(sheet: Sheet, description: Description, roles: Roles, has_offer: bool) -> None:
    """Refuse a column that nothing has read, and whose name says that it may change what the task is."""
    unused = [key for key in sheet.names if key not in sheet.used]
    if description.state is None and "state" not in roles and not description.stages:
        for name in (sheet.names[key] for key in unused if key in MAYBE_STATES and sheet.varies(key)):
            raise ValueError(f"the column {name} may be the state: say --state={name!r}, or --state=none")
    if description.options is None and not has_offer:
        for left in (key for key in unused if re.fullmatch(f"{SHOWN}left|left{SHOWN}", key)):
            right = left.replace("left", "right")
            if right in unused and sheet.varies(left):
                pair = f"{sheet.names[left]},{sheet.names[right]}"
                raise ValueError(
                    f"the columns {pair} may name what was on offer: say --options={pair!r}, or --options=none"
                )


def joined(sheet: Sheet, texts: list[str]) -> Labels:
    """Return the labels of one or more columns. Together they identify, and are empty if any is."""
    return join([Expression(text, sheet).labels() for text in texts])


def join(parts: list[Labels]) -> Labels:
    if len(parts) == 1:
        return parts[0]
    codes, rows = pd.MultiIndex.from_arrays([np.asarray(part) for part in parts]).factorize()
    texts = ["/".join(label.replace("/", "//") for label in row) if all(row) else "" for row in rows]
    return as_labels(codes, texts)


def columns_of(sheet: Sheet) -> str:
    return f"The columns are: {listed(sheet.names.values())}"


def by_name(sheet: Sheet, role: str, free: list[str]) -> list[str]:
    keys = [key for key in NAMES[role].split() if key in free]
    keys = keys or [key for key in LAST_RESORTS.get(role, "").split() if key in free and sheet.varies(key)][:1]
    names = [sheet.names[key] for key in keys]
    for other in names[1:]:
        if not np.array_equal(sheet.labels(names[0]), sheet.labels(other)):
            flag = "--" + role.replace("_", "-")
            raise ValueError(f"the columns {' and '.join(names)} could each be the {role}: name one with {flag}")
    return names[:1]


def _refuse_losses(sheet: Sheet, wins: str, free: list[str]) -> None:
    for name in (sheet.names[key] for key in free if key in LOSSES):
        wins, losses = (it if it.isidentifier() else f"`{it}`" for it in (wins, name))
        raise ValueError(
            f"{wins} stands beside {losses}, so the reward is unclear:"
            f" say --reward='{wins} + {losses}', '{wins} - {losses}' or '{wins}'"
        )
