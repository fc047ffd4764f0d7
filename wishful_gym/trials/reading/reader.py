"""From trial files to `Trials`: declared things are taken, assumed ones are said, and unclear ones are refused."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wishful_gym.catalog.worlds import as_world
from wishful_gym.core import checks
from wishful_gym.core.checks import Bools, Ints
from wishful_gym.core.fields import Array
from wishful_gym.core.flags import naming_keywords
from wishful_gym.core.storage import PathLike
from wishful_gym.trials.io.description import END_OF_EPISODE, Description, Stage, described
from wishful_gym.trials.io.expressions import Expression
from wishful_gym.trials.io.sheet import Sheet, Source
from wishful_gym.trials.reading import covariates, features, labels, numbering, roles, rows, worlds
from wishful_gym.trials.reading.numbering import Actions
from wishful_gym.trials.reading.roles import Roles
from wishful_gym.trials.reading.rows import Order, changes
from wishful_gym.trials.reading.worlds import Worlds
from wishful_gym.trials.trials import MISSED, InferredEnv, Played, Trials
from wishful_gym.worlds.layout import Layout
from wishful_gym.worlds.steps import STEP
from wishful_gym.worlds.world import world_of


@naming_keywords()
def read_trials(trials: Source, *, task: PathLike | None = None, env: Worlds = None, **description: Any) -> Trials:
    """Read trials as `fit` would, to check what is understood. Print the result, or look at its `table()`.

    Args:
        trials: a file, a folder, a list of them, or a DataFrame, with a row for each trial.
        task: a TOML file with any of the keywords below.
        env: the world that was played, or a dict with one for each group.
        description: what the file means. A role takes a column, an expression, or False if it has no column:
            `subject`, `block`, `episode`, `trial`, `t`, `state`, `action`, `reward`, `next_state`, `terminated`,
            `world` and `group`. The other keywords are `actions`, `states`, `missing`, `count_from`, `options`,
            `menus`, `chosen_by`, `features`, `stages`, `where`, `unscored`, `no_feedback`, `sheet`, `separator`
            and `decimal`.
    """
    said = described(task, description)
    for_agents = functools.partial(read, Sheet(trials, roles.choice_names(said), said), said, env)
    understood = for_agents()
    object.__setattr__(understood, "for_agents", for_agents)
    return understood


def read(
    source: Source | Sheet,
    description: Description,
    env: Worlds,
    wanted: Mapping[str, Array] | None = None,
    default_env: str | None = None,
    columns: Sequence[str] = (),
) -> Trials:
    """Read trials for agents that want these features and this feedback, and whose effects depend on these columns."""
    wanted, choice_names = wanted or {}, roles.choice_names(description)
    sheet = source if isinstance(source, Sheet) else Sheet(source, choice_names, description)
    sheet = sheet.only(np.ones(len(sheet), bool))  # a copy, so that the same cells can be read again
    rows.drop_repeated_headers(sheet, choice_names)
    rows.apply_where(sheet, description)
    description = worlds.with_recorded_names(sheet, description)
    arrays = [name for name in (*wanted, *worlds.shown_by(env, description.env)) if name not in description.features]
    found = roles.find(sheet, description, arrays + roles.shown_in_our_file(sheet))
    stages = description.stages or [Stage(action=found["action"], reward=found.get("reward", []))]
    rows.settle_subject(sheet, description, found)
    rows.drop_other_rows(sheet, description, found, stages)
    if not len(sheet) or rows.missed_rows(sheet, description, stages).all():
        raise ValueError("there are no choices to fit")

    group_names, with_envs = worlds.names_in(sheet, found), worlds.with_own_worlds(sheet, found, env)
    parts = [_read_part(*it, description, found, stages, wanted, default_env, columns) for it in with_envs]
    trials = worlds.together(parts, sheet.skipped) if len(parts) > 1 else parts[0]
    for name in set(group_names) - set(trials.groups):
        raise ValueError(f"the group {name!r} is empty: all its trials were missed or unscored")
    return trials


def _read_part(
    sheet: Sheet,
    env: Played | str | None,
    description: Description,
    found: Roles,
    stages: list[Stage],
    wanted: Mapping[str, Array],
    default_env: str | None,
    columns: Sequence[str],
) -> Trials:
    is_optional = env is None and description.env is None and default_env is None  # nobody has asked for a world
    envs, world_words = worlds.choose(sheet, found, env, description.env, needs_one=default_env is not None)
    is_assumed, calls = not envs and default_env is not None, worlds.recorded_in(sheet, found) if envs[1:] else []
    if not envs and default_env is not None:
        envs, world_words = [as_world(default_env)], f"{default_env}, assumed for a planner"
    played = list(map(world_of, envs))
    world = worlds.in_common(played) if played else None
    places = rows.put_in_order(sheet, description, found)
    last_t = places.t[np.roll(changes(places.episode), -1)]  # of each episode, missed trials included
    is_missed = rows.missed_rows(sheet, description, stages)
    sheet.drop(is_missed, MISSED)
    places = places.only(~is_missed)

    try:
        actions = numbering.actions_in(sheet, description, stages, world)
        if description.stages:
            states, state_names = numbering.states_of_stages(sheet, stages, world)
        else:
            states, state_names = numbering.states_in(sheet, description, found, world)
    except ValueError as error:
        if world and is_optional:
            raise ValueError(f"{error}. The file names its world, which --world=none ignores") from None
        raise
    steps = _steps(sheet, description, found, stages, places, actions, states)
    if calls:
        steps["world"] = worlds.of_rows(sheet, found, calls, changes(places.episode))[:, None]
    owns = [steps["world"][:, 0] == number for number in range(len(played))]
    parts = [(sheet.only(own) if calls else sheet, it, own) for it, own in zip(played, owns, strict=True)]
    if world and world.layout.steps:
        steps["t"] = _with_stages(rows.times(sheet, found, places, description.count_from), len(stages))
        missed_at_end = (last_t[places.episode] - places.t) * steps["ends_episode"][:, -1]
        lengths = steps["t"][:, -1] + 1 + len(stages) * missed_at_end
        for part, own_world, own in parts:
            if is_assumed:
                worlds.refuse_short_episodes(part, own_world, str(default_env), steps[own], lengths[own])
            if "terminated" in found or description.terminated:
                worlds.refuse_impossible_endings(part, own_world, steps[own, -1], lengths[own])
    has_reward = steps["teaches"] & [bool(stage.reward) for stage in stages]
    if world and is_optional and any(worlds.unpayable(it, steps[own], has_reward[own]).any() for _, it, own in parts):
        world_words += ". It pays other rewards than these, so agents know only its actions and states"
        envs = [InferredEnv(it.layout, steps) for it in played]
    elif world:
        for part, own_world, own in parts:
            worlds.refuse_impossible(part, own_world, steps[own], has_reward[own])
    else:
        layout = Layout((len(state_names),), len(actions[0].names), None)
        layout = features.added_to(layout, sheet, wanted, description.features, actions[0])
        envs = [InferredEnv(layout, steps)]
        if description.actions is None and actions[0].offered is None:
            _refuse_unclear_actions(sheet, found, layout, steps, actions[0].names)

    layout = world_of(envs[0]).layout
    shown = features.read(sheet, layout, wanted, description.features, actions[0])
    _refuse_unoffered(sheet, layout, steps, shown, actions[0])
    of_effects, unused = covariates.read(sheet, columns), sheet.unused()
    sheet.used.update(roles.shown_in_our_file(sheet))  # whatever they are called, they have no other role
    roles.refuse_overlooked(sheet, description, found, "offered" in layout.feature_entries)
    if "block" not in found and description.block is None:
        rows.refuse_overlooked_blocks(sheet, places)
    says_endings = "terminated" in found or description.terminated is not None or bool(description.stages)
    by_names = _by_subject(sheet, steps, places)
    keys = {names: "/".join(filter(None, (names[0], names[1].replace("/", "//")))) for names in by_names}
    return Trials(
        envs=tuple(envs),
        by_subject={keys[names]: choices for names, choices in by_names.items()},
        grouped={key: names for names, key in keys.items() if "group" in found},
        state_names=state_names,
        action_names=actions[0].names,
        shown=shown,
        covariates=of_effects,
        columns=_roles_in_words(description, found, actions[0]),
        skipped=dict(sheet.skipped),
        unused=unused,
        world_words=world_words,
        endings_are_open="episode" in found and not says_endings,
        declared=frozenset(description.model_fields_set | ({"actions", "states"} if world else set())),
    )


def _steps(
    sheet: Sheet,
    description: Description,
    found: Roles,
    stages: list[Stage],
    places: Order,
    actions: list[Actions],
    states: Ints,
) -> np.ndarray:
    """Return a step for each row and stage."""

    def holds(text: str | None) -> Bools:
        return Expression(text, sheet).truth()[:, None] if text else np.zeros((1, 1), bool)

    steps = np.zeros((len(sheet), len(stages)), STEP)
    steps["line"], steps["row"] = sheet.lines[:, None], np.arange(len(sheet))[:, None]
    steps["is_scored"], steps["teaches"] = ~holds(description.unscored), ~holds(description.no_feedback)
    steps["state"] = states[:, : len(stages)]
    steps["t"] = _with_stages(np.minimum(places.t, checks.MAX_STEPS).astype(np.int64), len(stages))
    for step, stage, chosen in zip(steps.T, stages, actions, strict=True):
        step["action"] = chosen.taken
        if stage.reward:
            rewards = Expression(stage.reward[0], sheet).numbers(step["teaches"])
            advice = "Mark trials without feedback with --no-feedback, drop rows with --where, or write (x or 0)"
            sheet.refuse(np.isnan(rewards) & step["teaches"], f"{stage.reward[0]} is empty. {advice}")
            sheet.refuse((np.abs(rewards) > checks.MAX_MAGNITUDE) & step["teaches"], "the reward is not finite")
            step["reward"] = np.where(step["teaches"], rewards, 0.0)

    steps["starts_block"][:, 0] = changes(places.block)
    steps["ends_episode"][:, -1] = np.append(changes(places.episode)[1:], True)
    flat = steps.ravel()
    flat["next_state"] = np.where(flat["ends_episode"], flat["state"], np.roll(flat["state"], -1))
    if "next_state" in found and "state" in found:
        flat["next_state"] = states[:, 1]
    # With no record of where a row's last choice led, each row stands alone, as in a bandit task.
    ends = holds(found["terminated"][0])[:, 0] if "terminated" in found else "next_state" not in found
    steps["terminated"][:, -1] = steps["ends_episode"][:, -1] if description.terminated == [END_OF_EPISODE] else ends
    return steps


def _with_stages(t: Ints, stages: int) -> Ints:
    return t[:, None] * stages + np.arange(stages)


def _refuse_unclear_actions(sheet: Sheet, found: Roles, layout: Layout, steps: np.ndarray, names: list[str]) -> None:
    """Check actions that are known only as the choices that occur."""
    if "offered" not in layout.feature_entries and len(names) > 2:
        flat = steps.ravel()
        labels.refuse_unequal_menus(flat["action"], names, flat["state"], "states")
        for role in (role for role in ("block", "group") if role in found):
            places = roles.joined(sheet, found[role]).codes.astype(np.int64)
            labels.refuse_unequal_menus(flat["action"], names, places[flat["row"]], f"{role}s")
        labels.refuse_replaced_menus(flat["action"], flat["starts_block"].cumsum())
        # A few people may simply avoid an action.
        labels.refuse_unequal_menus(flat["action"], names, flat["starts_block"].cumsum(), "people or blocks", 0.5)
    is_by_action = any(shape == (layout.actions,) for _, shape in layout.features + layout.feedback)
    if is_by_action and not all(name[-1].isdecimal() for name in names):
        raise ValueError("features have an entry for each action: list the actions in that order with --actions")


def _refuse_unoffered(sheet: Sheet, layout: Layout, steps: np.ndarray, shown: np.ndarray, actions: Actions) -> None:
    offer = layout.feature_entries.get("offered")
    if offer is None and actions.offered is not None:
        raise ValueError("the file says what was on offer, but this world always offers every action: leave out --env")
    if offer is not None:
        sheet.refuse(~shown[:, offer].any(axis=1), "nothing is on offer")
        is_closed = shown[steps["row"], offer.start + steps["action"]] == 0
        advice = "Check --options, or mark such trials with --unscored"
        sheet.refuse((is_closed & steps["is_scored"]).any(axis=1), f"the choice was not on offer. {advice}")


def _by_subject(sheet: Sheet, steps: np.ndarray, places: Order) -> dict[tuple[str, str], np.ndarray]:
    firsts = np.flatnonzero(changes(places.subject))
    by_subject = {}
    for subject, own in zip(places.subject[firsts], np.split(steps, firsts[1:]), strict=True):
        if own["is_scored"].any():
            by_subject[places.subject_names[subject]] = own.ravel()
        else:
            sheet.skipped["of people with no scored choice"] += len(own)
    if not by_subject:
        raise ValueError("there are no choices to fit: every trial is unscored")
    return by_subject


def _roles_in_words(description: Description, found: Roles, actions: Actions) -> dict[str, str]:
    words = {role: " / ".join(texts) for role, texts in found.items()}
    for number, stage in enumerate(description.stages, 1):
        for role in ("state", "action", "reward"):
            if texts := getattr(stage, role):
                words[f"{role} of stage {number}"] = " / ".join(texts)
    words |= {f"feature {name}": ", ".join(texts) for name, texts in description.features.items()}
    if description.terminated == [END_OF_EPISODE]:
        words["terminated"] = END_OF_EPISODE
    others = {"offered": actions.reading, "unscored": description.unscored, "no_feedback": description.no_feedback}
    return words | {role: text for role, text in others.items() if text}
