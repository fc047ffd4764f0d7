"""The command line. Each command is a thin call into the library, which it imports only when it runs."""

import io
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from wishful_gym import __version__
from wishful_gym.cli import study
from wishful_gym.cli.fit import fit, recover
from wishful_gym.cli.options import Command, Fixed, Out, Seed, Texts, Workers, option

Scheduler = Annotated[str | None, option("--scheduler", "ADDRESS", "Work on a Dask cluster.")]
ReuseCells = Annotated[bool, typer.Option("--reuse", help="Reuse cells of your own code, if it is unchanged.")]
FreshCells = Annotated[bool, typer.Option("--fresh", help="Reuse no stored cell.")]

app = typer.Typer(
    help="Worlds and agents for research on bounded rationality.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        typer.echo(__version__)
        raise typer.Exit


@app.command(cls=Command)
def reproduce(
    paper: Annotated[
        str | None,
        typer.Argument(help="neumann2014, belavkin2005, followup or followup_deep_rl. By default, the papers."),
    ] = None,
    out: Out = None,
    seed: Seed = 0,
    quick: Annotated[bool, typer.Option("--quick", help="Use few samples, for a look in seconds.")] = False,
    workers: Workers = None,
) -> None:
    """Redo the papers' experiments and say which of their claims hold."""
    from wishful_gym.cli import terminal
    from wishful_gym.papers.reproduce import reproduce
    from wishful_gym.sweeps.workers import executor_for

    name = paper or "papers"
    if seed:
        name += f"-seed{seed}"
    if quick:
        name += "-quick"
    out = out or Path("results", name)
    with executor_for(workers, None) as executor, terminal.progress("Reproducing") as progress:
        claims = reproduce(paper, out=out, seed=seed, quick=quick, executor=executor, progress=progress)
    if quick:
        print("This is a quick look with few samples, so small effects may be missed.")
    if "finding" in claims:
        for question, rows in claims.groupby("question", sort=False):
            terminal.write("\n- ".join([f"\n{question}", *rows["finding"]]))
    else:
        terminal.show_claims(claims)
    terminal.write(f"\nFigures and every comparison: {out / 'report.html'}")


@app.command(cls=Command)
def run(
    specs: Annotated[list[Path] | None, typer.Argument(help="TOML specs, or the spec.json of a run.")] = None,
    env: Annotated[Texts, option("--env", "ID", "An id, 'Lottery-v0(steps=9)', or file.py:Class. Repeatable.")] = None,
    agent: Annotated[
        Texts, option("--agent", "NAME", "A name, 'Planner(horizon=5)', or file.py:Class. Repeatable.")
    ] = None,
    fixed: Fixed = None,
    vary: Annotated[Texts, option("--vary", "NAME=A,B,...", "Range over a parameter. Repeatable.")] = None,
    seeds: Annotated[
        int | None, option("--seeds", "N", "Trainings of each algorithm; multiplies --runs for others.")
    ] = None,
    runs: Annotated[int | None, option("--runs", "N", "Runs to sample where no exact score exists (1,000).")] = None,
    episodes: Annotated[int | None, option("--episodes", "N", "Episodes in each run (1).")] = None,
    baseline: Annotated[str | None, option("--baseline", "NAME", "The agent that gains are measured from.")] = None,
    seed: Annotated[int | None, option("--seed", "N", "Fixes all chance (0).")] = None,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    reuse: ReuseCells = False,
    fresh: FreshCells = False,
) -> None:
    """Score agents in worlds. The same command resumes an interrupted run, or asks how to."""
    from wishful_gym.cli import flags, terminal
    from wishful_gym.sweeps.sweep import SweepError, sweep
    from wishful_gym.sweeps.workers import executor_for

    keys = {"seeds": seeds, "runs": runs, "episodes": episodes, "baseline": baseline, "seed": seed}
    jobs = flags.jobs(specs or [], env or [], agent or [], fixed, vary, keys, out)
    with executor_for(workers, scheduler) as executor:
        for spec, folder in jobs:
            try:
                with terminal.progress("Running") as progress:
                    table = sweep(spec, out=folder, executor=executor, reuse=reuse, fresh=fresh, progress=progress)
            except SweepError as error:
                terminal.show_results(error.table)
                raise
            terminal.show_results(table)
            terminal.write(f"\nResults: {folder / 'results.csv'}")
            terminal.write(f"Charts:  {terminal.command('tensorboard', '--logdir', folder)}")


@app.command(cls=Command)
def benchmark(
    agent: Annotated[list[str], option("--agent", "NAME", "A name, 'ppo(gamma=0.9)', or file.py:train. Repeatable.")],
    task: Annotated[Texts, option("--task", "NAME", "One of the suite's. By default all. Repeatable.")] = None,
    steps: Annotated[int | None, option("--steps", "N", "The budget of each training (1,000,000).")] = None,
    seeds: Annotated[int | None, option("--seeds", "N", "Trainings in each task (5).")] = None,
    seed: Annotated[int, typer.Option(help="The first of the seeds.")] = 0,
    quick: Annotated[bool, typer.Option("--quick", help="Two seeds of 100,000 steps, for a look in a minute.")] = False,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    reuse: ReuseCells = False,
    fresh: FreshCells = False,
) -> None:
    """Score agents in a fixed suite of tasks, and measure their biases. The same command resumes."""
    from wishful_gym.benchmarking.running import benchmark
    from wishful_gym.cli import flags, terminal
    from wishful_gym.sweeps.workers import executor_for

    job: dict[str, Any] = {"tasks": task, "steps": steps, "seeds": seeds, "seed": seed, "quick": quick}
    out = out or flags.folder_of_command(f"benchmark-{agent[0]}", agent, [], [agent, job])
    with executor_for(workers, scheduler) as executor, terminal.progress("Benchmarking") as progress:
        result = benchmark(agent, **job, out=out, executor=executor, reuse=reuse, fresh=fresh, progress=progress)
    terminal.show(result.ranking.round(3), "Mean scores, where 0 is chance and 1 the ceiling")
    terminal.show(result.skills.round(2).pivot_table("score", "agent", "skill", sort=False).reset_index(), "By skill")
    terminal.write("\n".join(result.gaps))
    if len(result.profile):
        terminal.show(result.profile.round(3), "Biases")
    terminal.write(f"\nReport: {out / 'report.html'}\nCharts: {terminal.command('tensorboard', '--logdir', out)}")
    if result.failures:
        sys.exit(f"Error: {len(result.failures)} training(s) failed, as named above. The others were kept.")


for command in (fit, study.design, study.power, study.serve, study.export, recover):
    app.command(cls=Command)(command)


@app.command(cls=Command)
def play(
    world: Annotated[str, typer.Argument(metavar="ID", help="An id, or 'JobMarket-v0(years=20)'.")],
    out: Annotated[Path | None, option("--out", "FILE", "The trial file. By default, one in results/.")] = None,
    subject: Annotated[str | None, option("--subject", "NAME", "Your name in the file. By default, the time.")] = None,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 1,
    seed: Annotated[int | None, option("--seed", "N", "Fixes your luck.")] = None,
    browser: Annotated[bool, typer.Option("--browser", help="Play in a browser, as a participant would.")] = False,
) -> None:
    """Play a world yourself, and keep your choices as a trial file."""
    from wishful_gym.cli import terminal
    from wishful_gym.studies.play import play

    now = time.strftime("%Y%m%d-%H%M%S")
    out = out or Path("results", f"play-{now}.csv")
    ranking = play(world, out, subject or now, episodes, seed, show=terminal.write, browser=browser)
    if ranking is not None:
        terminal.show(ranking, "Your return, and what others would expect from as many steps")
        terminal.write(f"\nYour choices: {out}")


@app.command("list")
def list_all() -> None:
    """Show the worlds and agents, with their parameters."""
    from wishful_gym.cli import terminal

    terminal.show_catalog()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # redirected output on Windows is not Unicode
    try:
        app()
    except Exception as error:
        from wishful_gym.cli import terminal
        from wishful_gym.output.messages import printable

        if not terminal.is_for_the_user(error):
            raise
        sys.exit(f"Error: {printable(error, sys.stderr)}")
