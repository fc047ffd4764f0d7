"""Other processes: starting them, sending them a cell with the user's code, and getting its outcome back."""

import functools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import uuid
import weakref
from collections.abc import Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing.process import BaseProcess
from pathlib import Path

import cloudpickle
import gymnasium as gym

from wishful_gym.catalog.loading import LIBRARIES, MAIN, Importer, modules_lock, own_modules, package_of
from wishful_gym.catalog.worlds import loaded
from wishful_gym.core import checks
from wishful_gym.sweeps.cells import Cell

_sent: weakref.WeakValueDictionary[str, Cell] = weakref.WeakValueDictionary()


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
        pool = futures.ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
        try:
            yield pool
        finally:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            pool.shutdown(cancel_futures=True)
    else:
        yield None


@dataclass(frozen=True)
class PickledCell:
    """A cell that runs a user's code, pickled so that a worker runs the very code that the sweep loaded."""

    identity: str
    pickled: bytes
    importers: list[Importer]
    """Where the worker finds what is imported only later."""
    registrations: list[bytes]
    """Of every id, since the user's code may call `gym.make` with one that a script registered."""


class CellPickler:
    """Pickles the cells of one sweep."""

    def pickle_if_needed(self, cell: Cell) -> Cell | PickledCell:
        if not cell.runs_users_code:
            return cell
        with modules_lock, cell.world.loaded(), cell.agent.loaded():
            sent = pickled(cell)
        identity = uuid.uuid4().hex
        _sent[identity] = cell
        importers = [it.importer for it in (cell.world, cell.agent) if it.importer and it.has_users_code]
        script_folder = Path(sys.path[0])
        return PickledCell(identity, sent, importers or [Importer(script_folder)], self._registrations)

    @functools.cached_property
    def _registrations(self) -> list[bytes]:
        found = []
        with modules_lock, _own_modules_by_value():
            own = own_modules().keys() | MAIN
            for spec in list(gym.registry.values()):
                with suppress(Exception):  # most are of no concern to this sweep
                    is_own = isinstance(spec.entry_point, str) and spec.entry_point.partition(":")[0] in own
                    found.append(cloudpickle.dumps(loaded(spec) if is_own else spec))
        return found


def pickled(thing: object) -> bytes:
    """Pickle something with the user's code that it needs."""
    try:
        with modules_lock, _own_modules_by_value():
            return bytes(cloudpickle.dumps(thing))
    except Exception:  # a module holds something like a lock or an open file, so the worker must import it
        return bytes(cloudpickle.dumps(thing))


@contextmanager
def unpickled(sent: Cell | PickledCell, sender: int) -> Iterator[Cell | Exception]:
    """On a worker, yield the cell with the user's code in place, or else why not. `sender` is a process id."""
    parent = multiprocessing.parent_process()
    if parent and parent.pid == sender:  # a pool that the user made
        _end_with_parent()
    if isinstance(sent, PickledCell):
        # A thread takes the original, since unpickling a class in its own process would overwrite it.
        sent = _sent.get(sent.identity, sent)
    if isinstance(sent, Cell):
        yield sent
        return
    with ExitStack() as stack:
        for importer in sent.importers:
            stack.enter_context(importer.active())
        yield _load(sent)


def _load(sent: PickledCell) -> Cell | Exception:
    for registration in sent.registrations:
        with suppress(Exception):
            spec = cloudpickle.loads(registration)
            gym.registry[spec.id] = spec
    try:
        cell: Cell = cloudpickle.loads(sent.pickled)
    except Exception as error:
        return RuntimeError(f"a worker could not load your code: {type(error).__name__}: {error}")
    # The settings' own copies of the importers would hide what was just imported.
    return replace(cell, world=replace(cell.world, importer=None), agent=replace(cell.agent, importer=None))


@contextmanager
def _own_modules_by_value() -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for name, module in own_modules().items():
            if name == module.__name__ and name not in already:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class PickledPolicy(bytes):
    """What a worker has trained. It is unpickled only if it is asked for."""


def pickled_policy(policy: object) -> PickledPolicy | None:
    try:
        return None if policy is None else PickledPolicy(cloudpickle.dumps(policy))
    except Exception:  # its score is worth having without it
        return None


def pickled_error(error: Exception) -> bytes:
    """Pickle an error, or a stand-in of the same name. One that cannot be unpickled would break a whole pool."""
    trace = "".join(traceback.format_exception(error))
    if package_of(type(error)) in (LIBRARIES | sys.stdlib_module_names) - MAIN:
        with suppress(Exception):
            error.add_note(trace)
            sent = pickle.dumps(error)
            pickle.loads(sent)
            return sent
    stand_in = type(type(error).__name__, (Exception,), {})(str(error))
    stand_in.add_note(trace)
    return bytes(cloudpickle.dumps(stand_in))


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers rather than wait for a long training
    _end_with_parent()


@functools.cache
def _end_with_parent() -> None:
    """Make this process end when the one that started it does, which cannot see to that if it is killed."""

    def watch(parent: BaseProcess) -> None:
        parent.join()
        os._exit(1)

    if parent := multiprocessing.parent_process():
        threading.Thread(target=watch, args=[parent], daemon=True).start()
