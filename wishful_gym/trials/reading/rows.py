"""Which rows are trials, whose they are, and in which order they were met. Two people are never pooled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wishful_gym.core import checks
from wishful_gym.core.checks import Bools, Floats, Ints
from wishful_gym.trials.io import files, spelling
from wishful_gym.trials.io.description import Description, Stage
from wishful_gym.trials.io.expressions import Expression
from wishful_gym.trials.io.sheet import Labels, Sheet, as_labels, listed, present, short
from wishful_gym.trials.reading.labels import TOTALS
from wishful_gym.trials.reading.roles import Roles, columns_of, join, joined

POOLED = (
    "If these are different people or blocks, add the column that tells them apart to --subject or --block"
    " (or to --group, for conditions)"
)


@dataclass(frozen=True)
class Order:
    """For each row, numbers that rise through the sheet, one for each subject, block and episode in turn.

    One person's trials in two groups count as two subjects.
    """

    subject: Ints
    block: Ints
    episode: Ints
    t: Floats
    """The trials that have passed in the episode, missed ones included."""
    subject_names: list[tuple[str, str]]
    """Each subject's own name, and that of their group."""

    def only(self, rows: Bools) -> "Order":
        return Order(self.subject[rows], self.block[rows], self.episode[rows], self.t[rows], self.subject_names)


def subjects(sheet: Sheet, roles: Roles) -> Labels:
    """Return whose each row is. Names are compared as labels are, and each keeps its first spelling."""
    parts = [
        sheet.labels(it, spelling.person) if it in sheet else joined(sheet, [it]) for it in roles.get("subject", [])
    ]
    for index, part in enumerate(parts):
        first = dict[str, str]()
        parts[index] = as_labels(part.codes, [first.setdefault(spelling.label(it) or it, it) for it in part.categories])
    return join(parts) if parts else as_labels(np.zeros(len(sheet), np.int64), ["1"])


def settle_subject(sheet: Sheet, description: Description, roles: Roles) -> None:
    """With no column for the subject, take each file for one person, unless that might pool several."""
    if "subject" in roles or description.subject is not None:
        return
    with_roles = {spelling.key(text) for texts in roles.values() for text in texts}
    free = [name for key, name in sheet.names.items() if key not in with_roles | sheet.used]
    if any(_lies_in_stretches(sheet, name) for name in free):  # so does a time zone, so none is suggested
        raise ValueError(
            "no column is named as the subject, and the rows may be several people's: say --subject=COLUMN, or else"
            f" --subject={'file' if len(sheet.paths) > 1 else 'none'} for one person in a file. {columns_of(sheet)}"
        )
    if len(sheet.paths) > 1:
        roles["subject"] = ["file"]


def _lies_in_stretches(sheet: Sheet, name: str) -> bool:
    """Whether each of a column's values fills one unbroken stretch of the first file, as people's names would."""
    codes = sheet.peek(name)[sheet.file_numbers == sheet.file_numbers[:1]]
    values = len(np.unique(codes))
    return 1 < values <= len(codes) / 2 and values == changes(codes).sum()


def refuse_overlooked_blocks(sheet: Sheet, order: Order) -> None:
    """Refuse an unused column that changes within an episode, if it is named for blocks or counts trials afresh."""
    is_within = ~changes(order.episode)
    for name in sheet.unused():
        key = spelling.key(name)
        is_block = "block" in key and changes(sheet.peek(name))[is_within].any()
        steps = np.diff(sheet.peek(name), prepend=0)[is_within] if "trial" in key and not sheet.is_bids else np.zeros(1)
        if is_block or ((steps < -1).any() and steps.all() and (steps == 1).mean() > 0.5):
            raise ValueError(f"{name} suggests that learning restarts: say where with --block=COLUMN, or --block=none")


def put_in_order(sheet: Sheet, description: Description, roles: Roles) -> Order:
    """Sort the sheet by subject, group, block, episode and trial."""
    if sheet.is_bids and description.trial is None and "trial" not in roles and "onset" in sheet:
        onsets = Expression("onset", sheet).numbers()
        sheet.refuse(np.isnan(onsets), "the onset is empty. Take rows in the file's order with --trial=none")
        sheet.reorder(np.lexsort([onsets, sheet.file_numbers]))
    who = subjects(sheet, roles)
    sheet.refuse(np.asarray(who == ""), "the subject is empty")
    person, people = pd.factorize(who.codes)
    if description.subject is None and len(people) == len(sheet) > 1 and "subject" in roles:
        raise ValueError(f"{roles['subject'][0]} differs in every row: say --subject=COLUMN, or --subject=none")
    group = joined(sheet, roles["group"]) if "group" in roles else as_labels(np.zeros(len(sheet), np.int64), [""])
    subject = person * len(group.categories) + group.codes
    block, episode = (_ranks(sheet, roles, role, subject) for role in ("block", "episode"))
    run = sheet.file_numbers if sheet.is_bids else np.zeros(len(sheet), np.int8)  # whose names are in order
    if "trial" in roles:
        trial = Expression(roles["trial"][0], sheet).numbers()
        sheet.refuse(np.isnan(trial), "the trial is empty. Leave out rows that are no trials with --where")
    else:
        trial = np.arange(len(sheet), dtype=float)
        comes_back = changes(person) & pd.Index(subject).duplicated()
        sheet.refuse(comes_back, f"subject {{}} comes back after others, and no column numbers trials. {POOLED}", who)

    if "block" in roles and description.block is None and not sheet.is_bids:
        _refuse_returning_blocks(sheet, roles["block"][0], subject, block, trial)
    if sheet.is_bids:
        _refuse_unordered_runs(sheet, roles, subject)

    order = np.lexsort([trial, episode, block, run, subject])
    sheet.reorder(order)
    new_subject = changes(subject[order])
    new_block = new_subject | changes(block[order])
    new_episode = new_block | changes(episode[order])
    new_run, trial, who = changes(run[order]), trial[order], who[order]
    is_repeated = ~(new_episode | new_run | changes(trial))
    advice = f"{POOLED}. Or select rows with --where, or take them in the file's order with --trial=none"
    sheet.refuse(is_repeated, f"subject {{}} has this block and trial twice. {advice}", who)
    if "trial" not in roles and not sheet.is_bids and description.subject is None:
        sheet.refuse(changes(sheet.file_numbers) & ~new_block, f"subject {{}} is in another file too. {POOLED}", who)

    passed = trial if "trial" in roles and not sheet.is_bids else np.arange(len(sheet), dtype=float)
    episodes = np.cumsum(new_episode) - 1
    t = passed - passed[new_episode][episodes]
    names = list(zip(who[new_subject], group[order][new_subject], strict=True))
    return Order(np.cumsum(new_subject) - 1, np.cumsum(new_block) - 1, episodes, t, names)


def _refuse_returning_blocks(sheet: Sheet, name: str, subject: Ints, block: np.ndarray, trial: Floats) -> None:
    """Where trials are numbered across blocks, a block that comes back could be a new one, or could go on."""
    order = np.lexsort([trial, subject])
    is_new = changes(subject[order])
    if (is_new | changes(trial[order])).all():
        starts = order[is_new | changes(block[order])]
        comes_back = np.zeros(len(sheet), bool)
        comes_back[starts] = pd.MultiIndex.from_arrays([subject[starts], block[starts]]).duplicated()
        advice = (
            f"Say --block={name!r} if its learning goes on, with another --block if it is a new one, or --block=none"
        )
        sheet.refuse(comes_back, f"block {{}} comes back after another. {advice}", name)


def _refuse_unordered_runs(sheet: Sheet, roles: Roles, subject: Ints) -> None:
    """Only the numbers of sessions and runs order a person's BIDS files, and tell them from copies."""
    is_apart = "session" in roles.get("block", []) + roles.get("subject", []) or not sheet.varies("session")
    if not (is_apart or all(label[-1:].isdecimal() for label in present(sheet.labels("session")))):
        raise ValueError("the sessions have names, so their order is unknown: say --block=session, or use --where")
    is_first = changes(sheet.file_numbers)
    named = pd.DataFrame([files.bids_columns(sheet.paths[number]) for number in sheet.file_numbers[is_first]])
    named = named.fillna("").map(spelling.label).assign(subject=subject[is_first], file=range(len(named)))
    apart = ["subject", "session", *(name for name in roles.get("block", []) if name in named and name != "run")]
    is_unordered = named.duplicated([*apart, "run"]) | (named.duplicated(apart, keep=False) & (named["run"] == ""))
    sheet.refuse(
        np.isin(sheet.file_numbers, sheet.file_numbers[is_first][is_unordered]) & is_first,
        "no run number tells this file from another. If it is a copy, select one, as with --where=datatype=func or"
        " --where=suffix=events. If not, add run numbers to the names, or restart learning with --block=file",
    )


def times(sheet: Sheet, roles: Roles, order: Order, count_from: int | None) -> Ints:
    """Return each row's time in its episode: from its own column, or else from the trial numbers, gaps included."""
    t = order.t
    if "t" in roles:
        t = Expression(roles["t"][0], sheet).numbers()
        t = t - (t.min() == 1 if count_from is None else count_from)
    sheet.refuse(~((t % 1 == 0) & (t >= 0)), "the time is not a whole number from 0")
    return np.minimum(t, checks.MAX_STEPS).astype(np.int64)


def changes(values: np.ndarray) -> Bools:
    """Return whether each row differs from the one before. The first does."""
    return np.concatenate([[True], values[1:] != values[:-1]])[: len(values)]


def _ranks(sheet: Sheet, roles: Roles, role: str, subject: Ints) -> np.ndarray:
    """Numbered blocks and episodes go by their numbers, and named ones by their first appearance for each subject."""
    if role not in roles:
        return np.zeros(len(sheet), np.int8)
    labels = joined(sheet, roles[role])
    sheet.refuse(np.asarray(labels == ""), f"the {role} is empty")
    numbers: Floats = np.array([spelling.number(label, ".") for label in labels.categories])[labels.codes]
    if np.isnan(numbers).any():
        return pd.factorize(subject * len(labels.categories) + labels.codes)[0]
    return numbers


def drop_repeated_headers(sheet: Sheet, choice_names: set[str]) -> None:
    """Files that were pasted together keep their headers."""
    for key in sorted(choice_names & sheet.names.keys())[:1]:
        sheet.drop(np.asarray(sheet.labels(key, spelling.key) == key), "repeats of the header")
        sheet.used.remove(key)


def apply_where(sheet: Sheet, description: Description) -> None:
    for condition in description.where:
        if isinstance(condition, str):
            holds = Expression(condition, sheet).truth()
            if not holds.any():
                raise ValueError(f"no row has {short(condition)}")
            sheet.drop(~holds, f"for which {short(condition)} does not hold")
            continue
        for name, values in condition.items():
            labels, wanted = sheet.labels(name), [spelling.label(value) for value in values]
            for value in set(wanted) - set(present(labels)):
                raise ValueError(f"no row has {name} = {value}; it takes {listed(present(labels), 10)}")
            sheet.drop(~labels.isin(wanted), f"whose {name} is not {' or '.join(values[:5])}")
    if sheet.is_bids and sheet.varies("task"):
        tasks = present(sheet.labels("task"))
        raise ValueError(f"the files hold the tasks {listed(tasks, 5)}: select one with --where=task={tasks[0]}")


def drop_other_rows(sheet: Sheet, description: Description, roles: Roles, stages: list[Stage]) -> None:
    """Drop empty rows, instructions and totals: rows with no choice, and no trial number or nobody's name."""
    if description.actions is None and spelling.SPACE_BAR not in map(spelling.key_press, description.missing or ()):
        for name in (name for stage in stages for name in stage.action if name in sheet):
            advice = "List the choices with --actions, where the space bar is 'space', or say --missing=space"
            sheet.refuse(np.asarray(sheet.labels(name, str) == " "), f"the choice is a space, or else empty. {advice}")
    who = subjects(sheet, roles)
    sheet.drop(who.isin([name for name in who.categories if name.casefold() in TOTALS]), "of totals or means")
    has_choice = np.any([joined(sheet, stage.action) != "" for stage in stages], axis=0)
    if has_choice.all():
        return
    who = subjects(sheet, roles)
    is_placed = np.asarray(who != "")
    if "" not in (description.actions or ()):
        is_placed &= np.isin(who.codes, who.codes[has_choice])
    if "trial" in roles:
        is_placed = (who != "") & ~np.isnan(Expression(roles["trial"][0], sheet).numbers(has_choice))
    for role in {"block", "episode"} & roles.keys():
        is_placed &= joined(sheet, roles[role]) != ""
    sheet.drop(~has_choice & (~is_placed | sheet.is_empty(~has_choice)), "that are empty or no trials")


def missed_rows(sheet: Sheet, description: Description, stages: list[Stage]) -> Bools:
    """Return where a choice is missing. In a row with several stages, a missing state counts too."""
    codes = {spelling.key_press(code) for code in description.missing or ()} | {""}
    actions = {spelling.label(action) for action in description.actions or ()}
    if both := actions & codes - {""}:
        raise ValueError(f"{both.pop()!r} is listed both as an action and as missing")
    is_missed = np.zeros(len(sheet), bool)
    for stage in stages:
        is_missed |= joined(sheet, stage.action).isin(list(codes - actions))
        if description.stages and stage.state:
            states = {spelling.label(state) for state in stage.states or ()}
            is_missed |= joined(sheet, stage.state).isin(list(codes - states))
    return is_missed
