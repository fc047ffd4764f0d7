"""Scoring a stream of cells, here or on any `concurrent.futures.Executor`."""

import collections
import multiprocessing
import signal
import tempfile
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from pathlib import Path

import cloudpickle

from wishful_gym import checks
from wishful_gym.experiments.cells import Cell, Progress, Score, score
from wishful_gym.experiments.store import Store

Outcome = Score | Exception
WINDOW = 256  # cells under way or awaiting their turn: more than there are workers, and few enough to hold


@contextmanager
def executor_for(workers: int | None, scheduler: str | None) -> Iterator[futures.Executor | None]:
    """Yield a pool of local processes, the executor of the Dask cluster at an address, or None."""
    if workers and scheduler:
        raise ValueError("give --workers or --scheduler, not both")
    if scheduler:
        with checks.needing_extra("cluster", "Dask"):
            from distributed import Client
        with Client(scheduler, timeout=10) as client:
            yield client.get_executor(pure=False)
    elif workers:
        others = set(multiprocessing.active_children())
        # Workers leave Ctrl-C to this process, which ends them rather than wait for a long training.
        pool = futures.ProcessPoolExecutor(
            workers, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
        )
        try:
            yield pool
        finally:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            pool.shutdown(cancel_futures=True)
    else:
        yield None


def here(cells: Iterable[Cell], store: Store | None, progress: Progress) -> Iterator[tuple[Cell, Outcome]]:
    for cell in cells:
        outcome: Outcome | None = store.read(cell) if store else None
        if outcome is None:
            try:
                outcome = score(cell, store.fresh_log_folder(cell) if store else None, progress)
            except OSError:  # a full disk is no fault of this cell, and would fail all the rest
                raise
            except Exception as error:
                outcome = error
            if store and isinstance(outcome, Score):
                store.write(cell, outcome)
        yield cell, outcome


def on_executor(
    cells: Iterable[Cell], store: Store | None, executor: futures.Executor
) -> Iterator[tuple[Cell, Outcome]]:
    """Yield outcomes in the cells' order, storing each as soon as it arrives."""
    queue: collections.deque[tuple[int, Cell]] = collections.deque()
    running: dict[futures.Future[tuple[Score, dict[str, bytes]]], tuple[int, Cell, Path | None]] = {}
    done: dict[int, Outcome] = {}

    def collect(timeout: float) -> None:
        for future in futures.wait(running, timeout, futures.FIRST_COMPLETED).done:
            number, cell, log_folder = running.pop(future)
            try:
                found, logs = future.result()
            except futures.BrokenExecutor:
                raise
            except Exception as error:
                done[number] = error
                continue
            for name, content in logs.items() if log_folder else ():
                assert log_folder
                log_folder.mkdir(parents=True, exist_ok=True)
                (log_folder / Path(name).name).write_bytes(content)
            if store:
                store.write(cell, found)
            done[number] = found

    def ready(keep: int) -> Iterator[tuple[Cell, Outcome]]:
        while queue and (len(queue) > keep or queue[0][0] in done):
            while queue[0][0] not in done:
                collect(timeout=0.5)
            number, cell = queue.popleft()
            yield cell, done.pop(number)

    try:
        for number, cell in enumerate(cells):
            queue.append((number, cell))
            if stored := store and store.read(cell):
                done[number] = stored
            else:
                log_folder = store.fresh_log_folder(cell) if store else None
                # Our own pickle lets a class from a script or a notebook reach workers of any kind.
                future = executor.submit(_score_elsewhere, cloudpickle.dumps(cell), log_folder is not None)
                running[future] = number, cell, log_folder
            yield from ready(keep=WINDOW)
        yield from ready(keep=0)
    finally:
        for future in running:
            future.cancel()


def _score_elsewhere(pickled: bytes, logged: bool) -> tuple[Score, dict[str, bytes]]:
    """Score a cell on a worker. Its log comes back as bytes, since workers may share no disk."""
    with tempfile.TemporaryDirectory() as folder:
        found = score(cloudpickle.loads(pickled), Path(folder) if logged else None, lambda _: None)
        return found, {path.name: path.read_bytes() for path in Path(folder).iterdir()}
