"""Loading a user's files afresh, and keeping them apart from other folders' files of the same names."""

import importlib
import importlib.util
import sys
import threading
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from wishful_gym.catalog import user_files

FILE_PREFIX = "_user_file_"
"""Starts the module name of a file that is named by its path, which may be called anything, even random.py."""

modules_lock = threading.RLock()  # sys.modules belongs to the whole process
_registered_by_users: set[str] = set()  # in any workspace


class Workspace:
    """The user's modules as one sweep sees them from one folder.

    While it is entered, they take the place of those that Python had already imported. So each is read anew from
    its file, once for each workspace. Installed packages are imported as usual.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.identity = uuid.uuid4().hex
        self.modules: dict[str, ModuleType] = {}
        self.registered: dict[str, EnvSpec] = {}
        """The Gymnasium ids that its modules registered."""
        self._elsewhere = [*sys.path, str(Path.cwd())]  # a worker may have another path and working folder
        importlib.invalidate_caches()

    def load(self, name: str) -> ModuleType:
        """Return a module, given as "file.py" in the folder or by its dotted name."""
        with self.entered(), self._registering():
            if not name.endswith(".py"):
                return importlib.import_module(name)
            module_name = FILE_PREFIX + name.removesuffix(".py")
            if module_name not in sys.modules:
                spec = self._spec_of_file(module_name)
                assert spec and spec.loader
                sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(module)
            return sys.modules[module_name]

    @contextmanager
    def entered(self) -> Iterator[None]:
        with modules_lock:
            if sys.meta_path[0] is self:
                yield
                return
            outside = _take_out_own_modules()
            sys.modules.update(self.modules)
            gym.registry.update(self.registered)
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self.modules = _take_out_own_modules()
                sys.modules.update(outside)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """Find one of the user's modules for Python's import system, which asks this of all in `sys.meta_path`."""
        if name.startswith(FILE_PREFIX):
            return self._spec_of_file(name)
        spec = PathFinder.find_spec(name, path or [str(self.folder), *sys.path, *self._elsewhere])
        if spec is None or not user_files.is_own(name, spec.origin or str(self.folder)):
            return None
        if spec.origin is None:  # a bare folder, which must not hide a package that another finder knows
            finders = [finder for finder in sys.meta_path if not isinstance(finder, Workspace)]
            others = (finder.find_spec(name, path) for finder in finders)
            return None if any(other and other.origin for other in others) else spec
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = user_files.RecordingLoader(name, spec.origin)
        return spec

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"modules": {}, "registered": {}}

    @contextmanager
    def _registering(self) -> Iterator[None]:
        """Hide the ids of other loads, or a file that registers only new ids would keep its old worlds."""
        others = (_registered_by_users & gym.registry.keys()) - self.registered.keys()
        hidden = {env_id: gym.registry.pop(env_id) for env_id in others}
        before = dict(gym.registry)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Overriding environment")
                yield
        finally:
            packages = user_files.LIBRARIES | user_files.own_modules().keys()
            for env_id, spec in gym.registry.items():
                # An installed package registers its ids only once, so they must never be hidden.
                if spec is not before.get(env_id) and _package_of(spec.entry_point) in packages:
                    self.registered[env_id] = spec
            _registered_by_users.update(self.registered)
            gym.registry.update(hidden | gym.registry)

    def _spec_of_file(self, name: str) -> ModuleSpec | None:
        file = self.folder / f"{name.removeprefix(FILE_PREFIX)}.py"
        loader = user_files.RecordingLoader(name, str(file))
        return importlib.util.spec_from_file_location(name, file, loader=loader) if file.is_file() else None


class Workspaces(dict[Path, Workspace]):
    """The workspaces of one sweep, one for each folder."""

    def locate(self, place: str) -> tuple[Workspace, str]:
        """Return the workspace of "folder/file.py" or of a module's name, and the name to load there."""
        if place.endswith(".py") and not Path(place).is_file():
            raise ValueError(f"there is no file {place}")
        folder = Path(place).parent.resolve()
        if folder not in self:
            self[folder] = Workspace(folder)
        return self[folder], Path(place).name


def _package_of(entry_point: object) -> str:
    module = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    return module.partition(":")[0].partition(".")[0]


def _take_out_own_modules() -> dict[str, ModuleType]:
    """Remove the user's modules from `sys.modules`, but for packages with C extensions, which load only once."""
    own = user_files.own_modules()
    binary = [name for name, it in own.items() if (user_files.file_of(it) or "").endswith(tuple(EXTENSION_SUFFIXES))]
    staying = user_files.MAIN | {name.partition(".")[0] for name in binary}
    return {name: sys.modules.pop(name) for name in own if name.partition(".")[0] not in staying}
