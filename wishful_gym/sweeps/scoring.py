"""Scoring cells, here or on any `concurrent.futures.Executor`: build the agent, train it if need be, measure it."""

import collections
import errno
import json
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from wishful_gym import compiled
from wishful_gym.agents import Agent
from wishful_gym.catalog.agents import agent_name, is_training_function
from wishful_gym.catalog.calls import keywords_of
from wishful_gym.core.seeding import global_generators
from wishful_gym.core.wrappers import Env
from wishful_gym.mdp.model import MDP
from wishful_gym.output.logs import Log
from wishful_gym.output.messages import Progress
from wishful_gym.sweeps import workers, worlds
from wishful_gym.sweeps.cells import Cell, Outcome, Score, hparams
from wishful_gym.sweeps.measuring import measure
from wishful_gym.sweeps.store import Logs, Store
from wishful_gym.sweeps.training import functions, trained
from wishful_gym.sweeps.training.trained import Trained
from wishful_gym.sweeps.worlds import BuiltWorld

WINDOW = 256  # cells under way or awaiting their turn: more than there are workers, and few enough to hold


def attempt(cell: Cell, log_folder: Path | None, progress: Progress) -> Outcome:
    """Return a cell's score, or the error that it ended in."""
    try:
        return score(cell, log_folder, progress)
    except SystemExit as stop:
        return RuntimeError(f"it called sys.exit({stop.code!r})")
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # a full disk is no fault of this cell, and would fail all the rest
        return error


def score(cell: Cell, log_folder: Path | None, progress: Progress) -> Score:
    """Score a cell, and write its TensorBoard run if a folder is given."""
    with cell.world.loaded(), cell.agent.loaded(), Log(log_folder) as log:
        built = worlds.built(cell.world, cell.seed)
        if log.is_open:
            log.hparams({"seed": cell.seed + cell.training} | hparams(cell.world, cell.agent), cell.numeric_hparams)
        return (cell.protocol or as_in_a_sweep)(cell, built, log, progress)


def as_in_a_sweep(cell: Cell, built: BuiltWorld, log: Log, progress: Progress) -> Score:
    if cell.agent.is_trained:
        with training(cell, built, log, progress) as result:
            found = trained.score(result, cell)
        log.evaluation(float(found.samples["return"][0]), built.optimum(), result.steps)
        settings = json.dumps(result.settings, default=lambda it: getattr(it, "__qualname__", type(it).__qualname__))
        return Score(found.samples, found.facts | {"timesteps": result.steps, "settings": settings})
    with building(cell, built) as (agent, env):
        found, last_agent = measure(agent, env, cell, built, cell.seeds, log)
    if cell.pictures:
        log.policy(last_agent, log.latest_step)
    return found


def training(cell: Cell, built: BuiltWorld, log: Log, progress: Progress) -> AbstractContextManager[Trained]:
    """Train the cell's agent. Within the context, what it draws depends on the seed alone."""
    if isinstance(built.env, MDP):
        advice = "vary market_seed" if cell.world.markets else "give its members as worlds"
        raise ValueError(f"{agent_name(cell.agent.kind)} trains in one world, not in a batch: {advice}")
    if is_training_function(cell.agent.kind):
        return functions.training(cell, built, log, progress)
    from wishful_gym.sweeps.training import sb3  # only now, since it loads torch

    return sb3.training(cell, built, log, progress)


@contextmanager
def building(cell: Cell, built: BuiltWorld) -> Iterator[tuple[Any, Env | MDP]]:
    """Yield the cell's agent, and the env to score it in."""
    if compiled.is_ours(cell.agent.kind):
        yield cell.agent.kind(built.world, **cell.agent.keywords), built.env
        return
    env = built.new_env()  # a user's constructor expects the env itself, and may change it, or draw random numbers
    with nullcontext() if isinstance(env, MDP) else closing(env):
        with global_generators(cell.seed):
            agent = cell.agent.kind(env, **_seeded_keywords(cell))
        yield agent, env


def _seeded_keywords(cell: Cell) -> dict[str, object]:
    """Return the agent's keywords with the sweep's seed, so that what it draws while it is built is repeatable."""
    kind = cell.agent.kind
    taken = keywords_of(kind)
    if issubclass(kind, Agent) and (taken is None or "seed" in taken):
        return {"seed": cell.seed} | cell.agent.keywords
    return cell.agent.keywords


def outcomes(
    cells: Iterable[Cell], store: Store | None, executor: futures.Executor | None, progress: Progress
) -> Iterator[tuple[Cell, Outcome]]:
    """Yield outcomes in the cells' order, storing each as soon as it arrives."""
    if executor:
        yield from _on_executor(cells, store, executor)
        return
    for cell in cells:
        stored = store.read(cell) if store else None
        yield cell, stored or _here(cell, store, progress)


def _here(cell: Cell, store: Store | None, progress: Progress) -> Outcome:
    if store is None:
        return attempt(cell, None, progress)
    log_folder = store.log_folder(cell)
    if log_folder and store.has(cell):  # the old log stays until there is a new one
        outcome, logs = _attempt_aside(cell, True, progress)
        store.replace(cell, outcome, logs)
        return outcome
    store.remove_log(cell)  # of an interrupted attempt
    outcome = attempt(cell, log_folder, progress)
    if isinstance(outcome, Score):
        store.write(cell, outcome)
    else:
        store.remove_log(cell)
    return outcome


def _on_worker(sent: Cell | workers.PickledCell, is_logged: bool, sender: int) -> tuple[Score | bytes, Logs]:
    """Return a cell's score, or its pickled error, and its log."""
    with workers.unpickled(sent, sender) as cell:
        outcome, logs = _attempt_aside(cell, is_logged) if isinstance(cell, Cell) else (cell, {})
        if isinstance(outcome, Score):
            return replace(outcome, policy=workers.pickled_policy(outcome.policy)), logs
    return workers.pickled_error(outcome), {}


def _attempt_aside(cell: Cell, is_logged: bool, progress: Progress = lambda _: None) -> tuple[Outcome, Logs]:
    """Attempt a cell with its log in a temporary folder, and return that log's files too."""
    with tempfile.TemporaryDirectory() as folder:
        outcome = attempt(cell, Path(folder) if is_logged else None, progress)
        return outcome, {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def _on_executor(
    cells: Iterable[Cell], store: Store | None, executor: futures.Executor
) -> Iterator[tuple[Cell, Outcome]]:
    queue: collections.deque[Cell] = collections.deque()
    running: dict[futures.Future[tuple[Score | bytes, Logs]], Cell] = {}
    done: dict[Cell, Outcome] = {}
    pickler = workers.CellPickler()

    def start(cell: Cell) -> None:
        try:
            sent = pickler.pickle_if_needed(cell)
        except (pickle.PicklingError, TypeError) as error:
            done[cell] = TypeError(f"your code cannot be sent to a worker: {error}")
            return
        is_logged = bool(store and store.log_folder(cell))
        running[executor.submit(_on_worker, sent, is_logged, os.getpid())] = cell

    def collect() -> None:
        arrived = futures.wait(running, timeout=0.5, return_when=futures.FIRST_COMPLETED).done
        for future in sorted(arrived, key=lambda it: it.cancelled() or bool(it.exception())):  # successes first
            cell = running.pop(future)
            try:
                found, logs = future.result()
            except OSError:  # a worker's disk is full
                raise
            except Exception as error:  # a cell's own error comes back as a result, so this is the executor's
                advice = "The finished cells are kept: run the same command again"
                raise futures.BrokenExecutor(f"a worker was lost ({error!r}). {advice}") from error
            done[cell] = pickle.loads(found) if isinstance(found, bytes) else found
            if store:
                store.replace(cell, done[cell], logs)

    def ready(keep: int) -> Iterator[tuple[Cell, Outcome]]:
        """Yield what is finished at the head of the queue, and wait until at most `keep` cells are left in it."""
        while queue and (len(queue) > keep or queue[0] in done):
            cell = queue.popleft()
            while cell not in done:
                collect()
            yield cell, done.pop(cell)

    try:
        for cell in cells:
            queue.append(cell)
            if store and (stored := store.read(cell)):
                done[cell] = stored
            else:
                start(cell)
            yield from ready(keep=WINDOW)
        yield from ready(keep=0)
    finally:
        for future in running:
            future.cancel()
