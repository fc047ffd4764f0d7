"""Every agent in every world, as one table."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from wishful_gym import checks
from wishful_gym.catalog import algorithms
from wishful_gym.output import folders
from wishful_gym.output.logs import is_number
from wishful_gym.output.tables import write_csv
from wishful_gym.storage import PathLike
from wishful_gym.sweeps import execution, resuming, spec_files, worlds
from wishful_gym.sweeps import spec as specs
from wishful_gym.sweeps.cells import Cell, Outcome, hparams
from wishful_gym.sweeps.plan import Plan
from wishful_gym.sweeps.settings import titles
from wishful_gym.sweeps.store import Store
from wishful_gym.sweeps.tabulating import tabulate

MOST_CELLS_WITH_PICTURES = 50


class SweepError(RuntimeError):
    """Some cells failed. `table` holds all the others, and `failures` each failed cell's error."""

    def __init__(self, failures: dict[str, Exception], table: pd.DataFrame) -> None:
        self.failures = failures
        self.table = table
        lines = [f"  {cell}: {type(error).__name__}: {error}" for cell, error in list(failures.items())[:10]]
        super().__init__("\n".join([f"{len(failures)} cell(s) failed, and the others were kept:", *lines]))


def sweep(
    spec: PathLike | Mapping[str, object] | None = None,
    *,
    out: PathLike | None = None,
    executor: Executor | None = None,
    reuse: bool = False,
    fresh: bool = False,
    samples: bool = False,
    progress: Callable[[float], None] | None = None,
    **keys: object,
) -> pd.DataFrame:
    """Score every agent in every world, and return a row for each pair. Agents share worlds and luck.

    Args:
        spec: a TOML file or a dict. Its keys may also be given, or overridden, as keywords.
        out: a folder for the table, figures and TensorBoard logs. The same call resumes from what is there.
        executor: where cells are scored, if not in this process.
        reuse: also reuse stored cells that ran your own code. You vouch that it still does the same.
        fresh: reuse no stored cell.
        samples: add a column `samples` with each measure's value in each run, market or training.
        progress: is called with the fraction done.
    """
    reuse, fresh = checks.flag("reuse", reuse), checks.flag("fresh", fresh)
    if reuse and fresh:
        raise ValueError("give reuse or fresh, not both")
    if not isinstance(spec, Mapping):
        spec = spec_files.read(spec) if spec else {}
    plan = Plan(specs.parse({**spec, **keys}))
    with ExitStack() as stack:
        stack.callback(worlds.forget_built)
        store = None if out is None else Store(Path(out), plan, reuse=reuse, fresh=fresh)
        if store:
            stack.enter_context(folders.claim(store.folder, "run", _as_stored(plan), lambda: _extends(plan, store)))
            is_resuming = store.begin()
            if is_resuming and not reuse:
                resuming.check_stored_cells(_cells(plan), store, lambda it: execution.outcomes(it, None, executor))
        table, trainings, failures = tabulate(plan, _outcomes(plan, store, executor, progress), samples)
        if store:
            if len(table):
                _write(plan, table, trainings, store.folder)
            store.finish()
            resuming.report(store)
    if failures:
        raise SweepError(failures, table) from next(iter(failures.values()))
    return table


def _cells(plan: Plan, is_logged: bool = False) -> Iterator[Cell]:
    """Yield cells world by world, baselines first, so that only their samples need be held."""
    spec = plan.spec
    baselines = set(plan.baselines.values())
    agents = sorted(plan.agents, key=lambda agent: agent not in baselines)
    pictures = plan.cell_count <= MOST_CELLS_WITH_PICTURES
    named = titles(plan.worlds) | titles(agents)
    numeric = _numeric_hparams(plan) if is_logged else frozenset()
    for world in plan.worlds:
        trained = [algorithms.training_settings(it.kind, world.kind.id, it.keywords) for it in agents if it.is_trained]
        span = max((settings["total_timesteps"] for settings in trained), default=0)
        for agent in agents:
            for training in range(spec.seeds if agent.is_trained else 1):
                which = f" seed={spec.seed + training}" if agent.is_trained else ""
                yield Cell(
                    world=world,
                    agent=agent,
                    training=training,
                    seed=spec.seed,
                    seeds=spec.seeds,
                    runs=spec.runs,
                    episodes=spec.episodes,
                    method=spec.method,
                    span=span,
                    pictures=pictures,
                    title=f"{named[agent]}{which} in {named[world]}",
                    numeric_hparams=numeric,
                )


def _numeric_hparams(plan: Plan) -> frozenset[str]:
    # Every world and every agent appears in one of these pairs, which are far fewer than the cells.
    pairs = [(world, plan.agents[0]) for world in plan.worlds] + [(plan.worlds[0], agent) for agent in plan.agents]
    pairs += [(world, agent) for agent in plan.agents if agent.is_trained for world in plan.worlds]
    return frozenset(name for pair in pairs for name, value in hparams(*pair).items() if is_number(value))


def _outcomes(
    plan: Plan, store: Store | None, executor: Executor | None, progress: Callable[[float], None] | None
) -> Iterator[tuple[Cell, Outcome]]:
    finished = 0

    def report(part_of_next: float) -> None:
        if progress:
            progress((finished + part_of_next) / plan.cell_count)

    for pair in execution.outcomes(_cells(plan, is_logged=store is not None), store, executor, report):
        finished += 1
        report(0.0)
        yield pair


def _as_stored(plan: Plan) -> dict[str, object]:
    content = dict(plan.spec)
    return content | {key: [dict(entry) for entry in content[key]] for key in ("worlds", "agents")}


def _extends(plan: Plan, store: Store) -> bool:
    """Whether the plan includes every cell that the folder holds, so that no result would be lost."""
    orphans = {key.partition("-")[0] for key in store.stored_keys()}  # twins share the first part
    for cell in _cells(plan):
        orphans.discard(store.key(cell))
    return not orphans


def _write(plan: Plan, table: pd.DataFrame, trainings: pd.DataFrame, folder: Path) -> None:
    from wishful_gym.sweeps.figures import draw

    write_csv(table.drop(columns="samples", errors="ignore"), folder / "results.csv")
    if len(trainings):
        write_csv(trainings, folder / "trainings.csv")
    draw(plan, table, folder)
