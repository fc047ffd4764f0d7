"""Every agent in every world, as one table."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd

from wishful_gym.core import checks
from wishful_gym.core.flags import naming_keywords
from wishful_gym.core.storage import PathLike
from wishful_gym.output import folders
from wishful_gym.output.messages import Progress
from wishful_gym.output.tables import write_csv
from wishful_gym.sweeps import scoring, summary, worlds
from wishful_gym.sweeps import spec as specs
from wishful_gym.sweeps.cells import Cell, Outcome, Score
from wishful_gym.sweeps.grid import Grid
from wishful_gym.sweeps.store import Store


class SweepError(RuntimeError):
    """Some cells failed. `table` holds all the others, and `failures` each failed cell's error."""

    def __init__(self, failures: dict[str, Exception], table: pd.DataFrame) -> None:
        self.failures = failures
        self.table = table
        lines = [f"  {cell}: {type(error).__name__}: {error}" for cell, error in list(failures.items())[:10]]
        super().__init__("\n".join([f"{len(failures)} cell(s) failed, and the others were kept:", *lines]))


@naming_keywords()
def sweep(
    spec: PathLike | Mapping[str, object] | None = None,
    *,
    out: PathLike | None = None,
    executor: Executor | None = None,
    reuse: bool = False,
    fresh: bool = False,
    samples: bool = False,
    progress: Progress | None = None,
    **keys: object,
) -> pd.DataFrame:
    """Score every agent in every world, and return a row for each pair. Agents share worlds and luck.

    Args:
        spec: a TOML file or a dict. Its keys may also be given, or overridden, as keywords.
        out: a folder for the table, figures and TensorBoard logs. The same call resumes from what is there.
        executor: where cells are scored, if not in this process.
        reuse: also reuse stored cells that ran your own code, which has not changed since.
        fresh: reuse no stored cell. After an interrupted run of your own code, give one of the two.
        samples: add a column `samples` with each measure's value in each run, market or training.
        progress: is called with the fraction done.
    """
    if not isinstance(spec, Mapping):
        spec = specs.read(spec) if spec else {}
    grid = Grid(specs.parse({**spec, **keys}))
    with running(grid, "run", out, executor, reuse, fresh, progress) as (outcomes, store):
        table, trainings, failures = summary.tabulate(grid, outcomes, samples)
        if store and len(table):
            write_csv(table.drop(columns="samples", errors="ignore"), store.folder / "results.csv")
            if len(trainings):
                write_csv(trainings, store.folder / "trainings.csv")
            summary.draw(grid, table, store.folder)
    if failures:
        raise SweepError(failures, table) from next(iter(failures.values()))
    return table


@contextmanager
def running(
    grid: Grid,
    kind: str,
    out: PathLike | None,
    executor: Executor | None,
    reuse: bool,
    fresh: bool,
    progress: Progress | None,
) -> Iterator[tuple[Iterator[tuple[Cell, Outcome]], Store | None]]:
    """Yield the outcomes of the grid's cells as they come, and the store of the folder, which is held meanwhile."""
    if checks.flag("reuse", reuse) & checks.flag("fresh", fresh):
        raise ValueError("give reuse or fresh, not both")
    store = None if out is None else Store(Path(out), grid, reuse=reuse, fresh=fresh)
    succeeded: list[bool] = []

    def report(part_of_next: float) -> None:
        if progress:
            progress((len(succeeded) + part_of_next) / grid.cell_count)

    def outcomes() -> Iterator[tuple[Cell, Outcome]]:
        for cell, outcome in scoring.outcomes(grid.cells(is_logged=store is not None), store, executor, report):
            succeeded.append(isinstance(outcome, Score))
            report(0.0)
            yield cell, outcome

    with ExitStack() as stack:
        stack.callback(worlds.forget_built)
        if store:
            stored = grid.as_stored()
            stack.enter_context(folders.hold(store.folder, kind, stored, lambda: store.is_covered_by(grid.cells())))
            store.begin(grid.cells())
            folders.write_manifest(store.folder, kind, stored)
        yield outcomes(), store
        if store:
            store.finish(has_failures=not all(succeeded))
