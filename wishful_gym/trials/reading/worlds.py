"""The world in which each choice was made, and whether it could have produced that choice."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd

from wishful_gym.catalog.worlds import as_world
from wishful_gym.core.checks import Bools, Floats, Ints
from wishful_gym.mdp.model import MDP
from wishful_gym.mdp.outcomes import nearest_of
from wishful_gym.trials.io import spelling
from wishful_gym.trials.io.description import Description, described
from wishful_gym.trials.io.sheet import Sheet, listed, present, short
from wishful_gym.trials.reading.roles import Roles, joined
from wishful_gym.trials.trials import Played, Trials
from wishful_gym.worlds.steps import shown_columns, task_behind, world_call
from wishful_gym.worlds.world import World, world_of

ROUNDING = 1e-4  # of a reward's size, since files seldom keep every digit
ADVICE = "Name the world that was played with --env"
Worlds = Played | str | Mapping[str, Played | str] | None


def choose(
    sheet: Sheet, roles: Roles, given: Played | str | None, described: str | None, needs_one: bool
) -> tuple[list[Played], str]:
    """Return the envs that are known, and words for what they are and where that came from."""
    if given is not None:
        env = as_world(given)
        return [env], f"{given if isinstance(given, str) else world_call(world_of(env))}, as given"
    if described is not None:
        if not is_registered(described):
            raise ValueError(f"a task file may name only a registered Task, not {short(described)!r}: use --env")
        return [as_world(described)], f"{described}, from the task file"
    recorded = recorded_in(sheet, roles)
    unknown = [call for call in recorded if not is_registered(call)]
    if recorded and not unknown:
        words = recorded[0] if len(recorded) == 1 else f"{len(recorded):,} worlds ({listed(recorded, 2)})"
        return [as_world(call) for call in recorded], f"{words}, from the file"
    if len(unknown) < len(recorded):
        raise ValueError(f"some rows' world is {short(unknown[0])!r}, which is not known here: use --load or --where")
    if needs_one and any(recorded):
        raise ValueError(f"the file was made in {short(recorded[-1])!r}, which is not known here: use --env or --load")
    words = f" The file names {short(recorded[-1])!r}, which is not known here." if any(recorded) else ""
    return [], f"none, so agents know only the actions and states below.{words}".removesuffix(".")


def in_common(worlds: list[World]) -> World:
    """Return a world with the states, actions and features that all these share, and any names that they share."""
    first = worlds[0]
    for other in worlds[1:]:
        for part in ("states", "actions", "features", "feedback"):
            if (own := getattr(other.layout, part)) != (wanted := getattr(first.layout, part)):
                names = short(world_call(other)), short(world_call(first))
                raise ValueError(f"the worlds must have the same {part}: {names[0]} has {own}, and {names[1]} {wanted}")
    if all((it.state_names, it.action_names) == (first.state_names, first.action_names) for it in worlds[1:]):
        return first
    return World(first.layout, "it stands for several worlds")


def shown_by(given: Played | str | Mapping[str, Played | str] | None, described: str | None) -> list[str]:
    """Return the columns that hold the features and the feedback of the worlds that the user has named."""
    if given is None:
        given = described if described is not None and is_registered(described) else {}
    envs = given.values() if isinstance(given, Mapping) else [given]
    return [column for env in envs for column in shown_columns(world_of(as_world(env)).layout)]


def of_rows(sheet: Sheet, roles: Roles, calls: list[str], starts_episode: Bools) -> Ints:
    """Return the number of each row's world among those that the file names."""
    numbers = pd.Index(calls).get_indexer(pd.Index(sheet.labels(roles["world"][0], spelling.text)))
    is_within = (numbers != np.roll(numbers, 1)) & ~starts_episode
    sheet.refuse(is_within, "the world changes within an episode. Mark episodes with --episode or --block")
    return numbers


def with_recorded_names(sheet: Sheet, description: Description) -> Description:
    """A study in a user's Task lists its actions and states in order, for readers to whom that Task is unknown."""
    recorded = {}
    for role in ("action", "state"):
        is_recorded = (
            "study_block" in sheet and f"{role}_names" in sheet and getattr(description, role) in (None, [role])
        )
        texts = present(sheet.labels(f"{role}_names", spelling.text)) if is_recorded else []
        if text := next(filter(None, texts), None):
            try:
                recorded[f"{role}s"] = json.loads(text)
            except ValueError:
                raise ValueError(
                    f'the column {role}_names must hold a list such as ["a", "b"], not {short(text)}'
                ) from None
    if not recorded:
        return description
    return described(None, recorded | description.model_dump(exclude_unset=True))


def recorded_in(sheet: Sheet, roles: Roles) -> list[str]:
    return present(sheet.labels(roles["world"][0], spelling.text)) if "world" in roles else []


def is_registered(call: str) -> bool:
    """Whether a text names a Task that is registered already, so that making it loads no code."""
    spec = gym.registry.get(call.partition("(")[0].strip())
    return spec is not None and task_behind(spec) is not None


def refuse_impossible(sheet: Sheet, world: World, steps: np.ndarray, has_reward: Bools) -> None:
    """Refuse steps, shape (rows, stages), that the world's rules exclude. `has_reward` has that shape too."""
    length = world.layout.steps
    if world.layout.clock and length:
        advice = "Mark episodes with --episode or --block, or give --env with its true length"
        sheet.refuse((steps["t"] >= length).any(axis=1), f"this comes after an episode's {length} steps. {advice}")
    if world.samples_its_mdp and world.models == 1:
        sheet.refuse(_unreachable(world.mdp, steps), f"the world never leads here from the step before. {ADVICE}")
    advice = f"{ADVICE}, or rescale with --reward"
    sheet.refuse(unpayable(world, steps, has_reward), f"the world never pays this reward here. {advice}")


def unpayable(world: World, steps: np.ndarray, has_reward: Bools) -> Bools:
    """Return the rows with a reward that the world cannot pay."""
    if world.samples_its_mdp and world.models == 1:
        can_pay = _can_pay_in(world.mdp, steps.ravel()).reshape(steps.shape)
    else:
        can_pay = _can_pay(steps["reward"], world.reward_values, world.reward_range)
    return np.asarray((has_reward & ~can_pay).any(axis=1))


def refuse_short_episodes(sheet: Sheet, world: World, name: str, steps: np.ndarray, lengths: Floats) -> None:
    """A short episode may have been broken off, or played in a shorter world. `lengths` holds if a row is its last."""
    is_last = steps["ends_episode"][:, -1] | (np.roll(steps["t"][:, 0], -1) < steps["t"][:, 0])
    problem = f"this episode is shorter than the {world.layout.steps} steps of {name}. {ADVICE}, with its length"
    sheet.refuse(is_last & (lengths < (world.layout.steps or 0)), f"{problem}, or each group's with --env-of")


def refuse_impossible_endings(sheet: Sheet, world: World, steps: np.ndarray, lengths: Floats) -> None:
    """Refuse a step that terminates before the clock runs out, unless it can lead to a terminal state."""
    if world.layout.clock and world.samples_its_mdp:
        mdp, outcomes = world.mdp, world.mdp.outcomes
        ending = outcomes.rows[mdp.terminal[outcomes.successors] & outcomes.probabilities.any(axis=1)]
        can_end = np.isin(steps["state"] * mdp.actions + steps["action"], ending) | (lengths >= mdp.steps)
        problem = f"the world never terminates here, before its {mdp.steps} steps. {ADVICE}, or each group's with"
        sheet.refuse(steps["terminated"] & ~can_end, f"{problem} --env-of. If it was broken off, say --terminated=none")


def _can_pay(rewards: Floats, values: Floats | None, bounds: Floats | None = None) -> Bools:
    if values is not None:
        nearest = values[nearest_of(values, rewards)]
    else:
        nearest = rewards if bounds is None else np.clip(rewards, *bounds)
    return np.isclose(rewards, nearest, rtol=ROUNDING, atol=1e-12)


def _can_pay_in(mdp: MDP, steps: np.ndarray) -> Bools:
    outcomes, can_pay = mdp.outcomes, np.zeros(len(steps), bool)
    rows = steps["state"] * mdp.actions + steps["action"]
    for row, indices in pd.Series(rows).groupby(rows).indices.items():
        own = slice(*outcomes.starts[row : row + 2])  # type: ignore[operator]
        payable = outcomes.outcome_rewards[own, 0][outcomes.probabilities[own, 0] > 0]
        can_pay[indices] = _can_pay(steps["reward"][indices], np.unique(payable))
    return can_pay


def _unreachable(mdp: MDP, steps: np.ndarray) -> Bools:
    outcomes, flat = mdp.outcomes, steps.ravel()
    before, after = flat[:-1], flat[1:]
    possible = (outcomes.rows.astype(np.int64) * mdp.states + outcomes.successors)[outcomes.probabilities[:, 0] > 0]
    moves = (before["state"] * mdp.actions + before["action"]) * mdp.states + after["state"]
    is_next = (after["t"] == before["t"] + 1) & ~before["ends_episode"]
    return np.asarray(np.append(False, is_next & ~np.isin(moves, possible)).reshape(steps.shape).any(axis=1))


def names_in(sheet: Sheet, roles: Roles) -> list[str]:
    """Return the groups in their natural order, or nothing if no column has that role."""
    if "group" not in roles:
        return []
    labels = joined(sheet, roles["group"])
    sheet.refuse(np.asarray(labels == ""), "the group is empty. Fill it in, or leave out such rows with --where")
    names = sorted(present(labels), key=spelling.natural)
    if len(names) < 2:
        raise ValueError(
            f"every row is in the group {listed(names)}, so there is nothing to compare: leave out --group"
        )
    return names


def with_own_worlds(sheet: Sheet, roles: Roles, env: Worlds) -> list[tuple[Sheet, Played | str | None]]:
    """Return the rows of each group with its env if worlds differ by group, and otherwise all rows with the one env."""
    names = names_in(sheet, roles)
    if isinstance(env, Mapping):
        if not names:
            raise ValueError("an env for each group needs the column that holds the groups: name it with --group")
        given = {spelling.label(name): own for name, own in env.items()}
        for name in given.keys() - names:
            raise ValueError(f"the group {name!r} has an env but no trials. The groups are: {listed(names)}")
        for name in set(names) - given.keys():
            raise ValueError(f"the group {name!r} has no env, though others have")
    elif names and env is None and len(recorded_in(sheet, roles)) > 1:
        given = {}
    else:
        return [(sheet, env)]
    labels = joined(sheet, roles["group"])
    return [(sheet.only(np.asarray(labels == name)), given.get(name)) for name in names]


def together(parts: list[Trials], skipped: Counter[str]) -> Trials:
    """Return the trials of groups that were read apart, after the rows `skipped` before that."""
    first, by_subject, rows_before, envs = parts[0], {}, 0, list[Played]()
    in_common([world_of(part.env) for part in parts])
    for part in parts:
        for name, choices in part.by_subject.items():
            by_subject[name] = choices.copy()
            by_subject[name]["row"] += rows_before
            by_subject[name]["world"] += len(envs)
        rows_before += len(part.shown)
        envs += part.envs
        skipped = skipped + Counter(part.skipped)
    return replace(
        first,
        by_subject=by_subject,
        shown=np.concatenate([part.shown for part in parts]),
        covariates=pd.concat([part.covariates for part in parts], ignore_index=True),
        skipped=dict(skipped),
        unused=list(dict.fromkeys(name for part in parts for name in part.unused)),
        world_words="; ".join(f"in {part.groups[0]}, {part.world_words}" for part in parts),
        grouped={name: pair for part in parts for name, pair in part.grouped.items()},
        envs=tuple(envs),
    )
