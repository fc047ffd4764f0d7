"""`wishful-gym fit`, with a flag for each thing that can be said of a trial file, and `wishful-gym recover`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from wishful_gym.catalog import calls
from wishful_gym.cli.options import Fixed, Free, Fresh, Load, Out, Seed, Texts, load_tasks, option

Text = str | None
FITTED = option("--agent", "NAME", "A name, 'QLearning(negative_learning_rate=free)', or file.py:Class. Repeatable.")
Played = Annotated[str | None, option("--env", "ID", "The world, such as 'JobMarket-v0(years=20)'.")]
Method = Annotated[str, typer.Option(help="maximum_likelihood for each person alone, or hierarchical.")]
Starts = Annotated[int, typer.Option(help="The effort of a search for the maximum.")]
ROWS_SHOWN = 8


def fit(
    trials: Annotated[list[Path], typer.Argument(help="Trial files (.csv, .tsv, .xlsx, .json), or folders of them.")],
    agent: Annotated[Texts, FITTED] = None,
    check: Annotated[bool, typer.Option("--check", help="Show what is understood of the trials, and stop.")] = False,
    task: Annotated[Path | None, option("--task", "FILE", "A TOML file that says what the trials mean.")] = None,
    method: Annotated[Text, option("--method", "NAME", "maximum_likelihood, or hierarchical, as with effects.")] = None,
    fixed: Fixed = None,
    free: Free = None,
    prior: Annotated[Texts, option("--prior --priors", "NAME=MEAN,SD,SPREAD", "Of mu and sigma. Repeatable.")] = None,
    effect: Annotated[
        Texts, option("--effect --effects", "NAME=FORMULA", "What a parameter depends on. Repeatable.")
    ] = None,
    people: Annotated[
        Path | None, option("--people", "FILE", "Columns for effects, with a row for each person.")
    ] = None,
    correlated: Annotated[bool, typer.Option("--correlated", help="Estimate correlations across people.")] = False,
    group: Annotated[Texts, option("--group", "COLUMN", "Groups of people, or conditions within them.")] = None,
    subject: Annotated[Texts, option("--subject", "COLUMN", "Who chose. Repeat it if several columns say so.")] = None,
    block: Annotated[Texts, option("--block", "COLUMN", "Where learning restarts. Repeatable.")] = None,
    episode: Annotated[Texts, option("--episode", "COLUMN", "Where the world restarts. Repeatable.")] = None,
    trial: Annotated[Text, option("--trial", "COLUMN", "The trial's number.")] = None,
    t: Annotated[Text, option("--t", "COLUMN", "The time within the episode.")] = None,
    state: Annotated[Texts, option("--state", "COLUMN", "The state or condition. Repeatable.")] = None,
    action: Annotated[Text, option("--action", "COLUMN", "The choice.")] = None,
    reward: Annotated[Text, option("--reward", "COLUMN", "The reward, such as '(win + loss) / 100'.")] = None,
    next_state: Annotated[Texts, option("--next-state", "COLUMN", "Where the choice led. Repeatable.")] = None,
    terminated: Annotated[Text, option("--terminated", "COLUMN", "Whether the choice ended the episode.")] = None,
    world: Annotated[Text, option("--world", "COLUMN", "The world that the file names.")] = None,
    actions: Annotated[Text, option("--actions", "A,B", "The choices that there were. An empty one is no-go.")] = None,
    states: Annotated[Text, option("--states", "A,B", "The states that there were, in order.")] = None,
    missing: Annotated[Texts, option("--missing", "CHOICE", "What marks a missed trial. Repeatable.")] = None,
    count_from: Annotated[int | None, option("--count-from", "0|1", "What numbered labels count from.")] = None,
    options: Annotated[Text, option("--options", "COLUMN,COLUMN", "What was on offer at each position.")] = None,
    chosen_by: Annotated[Text, option("--chosen-by", "position|name", "What a choice among options is.")] = None,
    menu: Annotated[Texts, option("--menu", "COLUMN:VALUE=A,B", "What a condition offered. Repeatable.")] = None,
    feature: Annotated[Texts, option("--feature --features", "NAME=X,Y", "A feature or feedback. Repeatable.")] = None,
    stage: Annotated[Texts, option("--stage --stages", "ROLE=COLUMN,...", "One step of a row. Repeatable.")] = None,
    where: Annotated[Texts, option("--where", "CONDITION", "Keep only these rows. Repeatable.")] = None,
    unscored: Annotated[Text, option("--unscored", "CONDITION", "Trials that teach but are not scored.")] = None,
    no_feedback: Annotated[Text, option("--no-feedback", "CONDITION", "Trials that teach nothing.")] = None,
    sheet: Annotated[Text, option("--sheet", "NAME", "Which sheet of a workbook holds the trials.")] = None,
    separator: Annotated[Text, option("--separator", "MARK|tab", "What stands between a text file's cells.")] = None,
    decimal: Annotated[Text, option("--decimal", ".|,", "The decimal mark, if the numbers leave it open.")] = None,
    env: Played = None,
    env_of: Annotated[Texts, option("--env-of", "GROUP=ID", "One group's world. Repeatable.")] = None,
    load: Load = None,
    starts: Starts = 10,
    most_draws: Annotated[int, typer.Option(help="The most that a chain may make in order to converge.")] = 10_000,
    tables: Annotated[Text, option("--tables", "A,B|all", "The learner's tables to add to trials.csv.")] = None,
    held_out: Annotated[float, typer.Option(help="The last part of each person's choices to predict.")] = 0.3,
    seed: Seed = 0,
    out: Out = None,
    reuse: Annotated[bool, typer.Option("--reuse", help="Keep an interrupted run's fits of your own agents.")] = False,
    fresh: Fresh = False,
) -> None:
    """Fit agents to people's choices, and compare them.

    A COLUMN may also be an expression over columns, or `none` if no column has that role.
    """
    from wishful_gym.cli import flags, terminal
    from wishful_gym.fitting import fit as fitting
    from wishful_gym.fitting.likelihood.formulas import columns_in, parse_effects
    from wishful_gym.fitting.likelihood.models import effects_for, parse_agents
    from wishful_gym.fitting.likelihood.resolving import trials_for
    from wishful_gym.trials.io.description import described

    load_tasks(load)
    codes = _items(",".join(missing)) if missing else None
    said: dict[str, Any] = {
        **{"subject": subject, "block": block, "episode": episode, "trial": trial, "t": t, "state": state},
        **{"action": action, "reward": reward, "next_state": next_state, "terminated": terminated, "world": world},
        **{"actions": _items(actions), "states": _items(states), "missing": codes, "count_from": count_from},
        **{"options": _items(options), "chosen_by": chosen_by, "menus": _menus(menu) or None, "where": where},
        **{"unscored": unscored, "no_feedback": no_feedback, "sheet": sheet, "decimal": decimal, "group": group},
        "separator": separator,
        "features": {name: _items(text) for name, text in calls.parse_pairs(feature, "--feature").items()} or None,
        "stages": [_stage(text) for text in stage or ()] or None,
    }
    if env and env_of:
        raise ValueError("give one --env for everyone, or an --env-of for each group, not both")
    worlds = calls.parse_pairs(env_of, "--env-of") or env
    effects = calls.parse_pairs(effect, "--effect")
    if check:
        parsed = parse_agents(agent) if agent else []
        columns = columns_in(*effects_for(parsed, effects) if parsed else [parse_effects(effects)])
        data = trials_for(parsed, trials, described(task, said), worlds, columns, people)
        terminal.write(data)
        terminal.show(data.table(ROWS_SHOWN), "The first steps, as an agent will see them")
        return
    if not agent:
        raise ValueError("give an --agent to fit, or --check to see only how the trials are read")
    out = out or flags.folder_of_command(f"fit-{trials[0].stem}", agent, [*trials, *filter(None, [task, people])])
    with terminal.progress("Fitting") as progress:
        result = fitting.fit(
            trials,
            agent,
            fixed=calls.parse_settings(fixed),
            free=calls.parse_ranges(free),
            method=method,
            priors={name: calls.parse_list(it) for name, it in calls.parse_pairs(prior, "--prior").items()},  # type: ignore[misc]
            effects=effects,
            people=people,
            correlated=correlated,
            most_draws=most_draws,
            tables=tables == "all" or _items(tables) or False,
            env=worlds,
            task=task,
            starts=starts,
            held_out=held_out,
            seed=seed,
            out=out,
            reuse=reuse,
            fresh=fresh,
            progress=progress,
            show=terminal.write,
            **said,
        )
    terminal.show_fit(result)
    if result.folder is None:
        raise typer.Exit(1)
    terminal.write(f"\nEach participant: {out / 'fits.csv'}\nReport: {out / 'report.html'}")


def recover(
    agent: Annotated[list[str], FITTED],
    env: Played = None,
    participants: Annotated[int, typer.Option(help="How many to simulate of each agent.")] = 50,
    episodes: Annotated[int, typer.Option(help="How many each one plays.")] = 1,
    method: Method = "maximum_likelihood",
    fixed: Fixed = None,
    free: Free = None,
    starts: Starts = 10,
    seed: Seed = 0,
    out: Out = None,
    fresh: Fresh = False,
) -> None:
    """Simulate participants and fit them back, to see what a task can measure."""
    from wishful_gym.cli import flags, terminal
    from wishful_gym.fitting.recovery import recover

    out = out or flags.folder_of_command("recovery", agent, [])
    with terminal.progress("Recovering") as progress:
        result = recover(
            agent,
            env,
            participants=participants,
            episodes=episodes,
            method=method,
            fixed=calls.parse_settings(fixed),
            free=calls.parse_ranges(free),
            starts=starts,
            seed=seed,
            out=out,
            fresh=fresh,
            progress=progress,
        )
    terminal.show(result.summary.dropna(axis=1, how="all"), "Parameters")
    terminal.show(result.confusion.reset_index(), "Share of each agent's participants that each agent fits best")
    terminal.write(f"\nReport: {out / 'report.html'}")


def _items(text: str | None) -> list[str] | None:
    """Split at the commas that are not within square brackets."""
    return None if text is None else [item.strip() for item in re.split(r",(?![^\[]*\])", text)]


def _menus(texts: list[str] | None) -> dict[str, dict[str, list[str] | None]]:
    menus: dict[str, dict[str, list[str] | None]] = {}
    for place, offered in calls.parse_pairs(texts, "--menu").items():
        column, colon, value = place.partition(":")
        if not colon:
            raise ValueError(f"--menu takes column:value=option,option, not {place!r}")
        menus.setdefault(column, {})[value] = _items(offered)
    return menus


def _stage(text: str) -> dict[str, object]:
    pairs = calls.parse_pairs(_items(text), "--stage")
    return {role: _items(value.strip("[]")) if role == "states" else value for role, value in pairs.items()}
