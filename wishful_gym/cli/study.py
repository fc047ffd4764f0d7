"""The commands for a study with people."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wishful_gym.catalog import calls
from wishful_gym.cli.options import Fixed, Free, Fresh, Load, Out, Seed, Texts, Workers, load_tasks, option

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="A study's TOML file.")]
Analysed = Annotated[str, option("--agent", "NAME", "A name, 'JobSeeker(slip=free)', or file.py:Class.")]
Population = Annotated[
    Texts, option("--population", "NAME=MEAN,SD", "How people differ; or list three or more values. Repeatable.")
]


def design(
    candidates: Annotated[Path, typer.Argument(help="A study file whose blocks are the candidates.")],
    agent: Analysed,
    blocks: Annotated[list[str], option("--blocks", "N|LEVEL=N", "How many to pick for each level, or for one.")],
    out: Annotated[Path, option("--out", "FILE", "The study file to write.")],
    about: Annotated[Texts, option("--about", "NAME", "A parameter that matters. By default all. Repeatable.")] = None,
    population: Population = None,
    fixed: Fixed = None,
    free: Free = None,
    load: Load = None,
    seed: Seed = 0,
    fresh: Annotated[bool, typer.Option("--fresh", help="Replace the file if it exists.")] = False,
) -> None:
    """Pick the blocks whose choices say most about an agent's parameters."""
    from wishful_gym.cli import terminal
    from wishful_gym.studies.design import design
    from wishful_gym.studies.study import Study

    if out.exists() and not fresh:
        raise FileExistsError(f"{out} already exists: choose another file, or pass --fresh")
    load_tasks(load)
    counts: Any = {level: calls.parse_value(it) for level, _, it in (text.rpartition("=") for text in blocks)}
    with terminal.progress("Designing") as progress:
        keys = _people(population, fixed, free)
        keys |= {"about": about, "seed": seed, "progress": progress, "show": terminal.write}
        study = design(Study.load(candidates), agent, blocks=counts[""] if list(counts) == [""] else counts, **keys)
    study.save(out)
    terminal.write(f"\n{study}\nSaved as {out}")


def power(
    study: StudyFile,
    agent: Analysed,
    planted: Annotated[
        list[str], option("--planted", "NAME:TERM=MEAN,SD", "An effect, as in bias:length=long=0.2,0.3. Repeatable.")
    ],
    participants: Annotated[str, option("--participants", "N,N,...", "The numbers of people to try.")],
    population: Population = None,
    covariate: Annotated[
        Texts, option("--covariate --covariates", "NAME=MEAN,SD", "Or list the names of groups. Repeatable.")
    ] = None,
    truth: Annotated[str | None, option("--truth", "NAME", "The agent to simulate, if not the fitted one.")] = None,
    fixed: Fixed = None,
    free: Free = None,
    alpha: Annotated[float, typer.Option(help="The level of the two-sided test.")] = 0.05,
    studies: Annotated[int, typer.Option(min=20, help="Simulate people for so many of the largest size.")] = 100,
    load: Load = None,
    seed: Seed = 0,
    out: Out = None,
    workers: Workers = None,
    reuse: Annotated[bool, typer.Option("--reuse", help="Keep an interrupted run's studies of your own code.")] = False,
    fresh: Fresh = False,
) -> None:
    """Say how often a study finds a planted effect, and a false one. The same command resumes."""
    from wishful_gym.cli import flags, terminal
    from wishful_gym.studies.power import power

    load_tasks(load)
    effects: dict[str, dict[str, Any]] = {}
    for text in planted:
        (name, _, term), size = text.rpartition("=")[0].partition(":"), text.rpartition("=")[2]
        if not term or "," not in size:
            raise ValueError(f"--planted takes name:term=mean,sd, as in bias:length=long=0.2,0.3, not {text!r}")
        effects.setdefault(name.strip(), {})[term] = calls.parse_list(size)
    keys = _people(population, fixed, free)
    keys |= {"planted": effects, "participants": calls.parse_list(participants)}
    keys |= {"covariates": _lists(covariate, "--covariate"), "truth": truth, "alpha": alpha, "studies": studies}
    code = [agent, truth or "", *(load or ())]
    out = out or flags.folder_of_command(f"power-{study.stem}", code, [study], [code, keys, seed])
    with terminal.progress("Simulating studies") as progress:
        table = power(
            study, agent, **keys, seed=seed, out=out, workers=workers, reuse=reuse, fresh=fresh, progress=progress
        )
    terminal.show(table.round(3), "The share of studies that find an effect, with 95% intervals")
    terminal.write(f"\nReport: {out / 'report.html'}")


def serve(
    study: StudyFile,
    data: Annotated[Path | None, option("--data", "FILE", "By default, the study's name with .sqlite.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on. Put an HTTPS proxy in front.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any that is free.")] = 8000,
    load: Load = None,
) -> None:
    """Let people take a study in their browsers. The same command goes on after a restart."""
    from wishful_gym.cli import terminal
    from wishful_gym.studies import server
    from wishful_gym.studies.study import Study

    def announce(address: str) -> None:
        terminal.write(f"Serving at {address} until Ctrl-C. {experiment.store.count():,} people so far, in {data}")

    load_tasks(load)
    with server.opened(Study.load(study), data := data or study.with_suffix(".sqlite")) as experiment:
        server.serve(server.Site(experiment), host, port, announce)


def export(
    data: Annotated[Path, typer.Argument(help="A served study's .sqlite file, or the study file beside it.")],
    out: Annotated[Path, option("--out", "FILE", "The trial file to write. It holds no recruiter's id.")] = Path(
        "trials.csv"
    ),
    bonus: Annotated[Path | None, option("--bonus", "FILE", "Write each finisher's id and amount.")] = None,
    people: Annotated[Path | None, option("--people", "FILE", "Write each subject's id, consent and status.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Replace the files if they exist.")] = False,
) -> None:
    """Write the trials that a study has collected. This works while it is being served."""
    from wishful_gym.cli import terminal
    from wishful_gym.output.tables import write_csv
    from wishful_gym.studies import store

    data = data.with_suffix(".sqlite") if data.suffix.lower() == ".toml" else data
    paths = [path for path in (out, bonus, people) if path]
    if len({path.resolve() for path in paths}) < len(paths) or any(path.suffix.lower() != ".csv" for path in paths):
        raise ValueError("--out, --bonus and --people must each name another .csv file")
    for path in (path for path in paths if path.exists() and not fresh):
        raise FileExistsError(f"{path} already exists: choose another file, or pass --fresh")
    trials, everyone = store.export(data), store.people(data)
    amounts = everyone.dropna(subset=["id", "bonus"]).rename(columns={"bonus": "amount"})[["id", "amount"]]
    for target, table in ((out, trials), (bonus, amounts), (people, everyone)):
        if target:
            write_csv(table, target)
    counts = ", ".join(f"{status} {count:,}" for status, count in everyone["status"].value_counts().items())
    terminal.write(
        f"{len(trials):,} trials of {trials['subject'].nunique():,} people are in {out}. By status: {counts}"
    )


def _people(population: Texts, fixed: Texts, free: Texts) -> dict[str, Any]:
    spreads = _lists(population, "--population")
    return {"population": spreads, "fixed": calls.parse_settings(fixed), "free": calls.parse_ranges(free)}


def _lists(pairs: Texts, flag: str) -> dict[str, tuple[object, ...]]:
    return {name: tuple(calls.parse_list(text)) for name, text in calls.parse_pairs(pairs, flag).items()}
