"""Handing sources to Numba. README.md lists the undocumented interfaces that this rests on."""

import contextlib
import functools
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core import caching, cgutils, sigutils

from wishful_gym.compiled import helpers, objects, python_rules
from wishful_gym.compiled.sources import CannotCompileError, Record, Source, digest_of, source_of
from wishful_gym.compiled.streams import Stream
from wishful_gym.core.declared import is_ours

Function = Callable[..., Any]
_HELPER = {"forceinline": True, "no_cfunc_wrapper": True}
_OUR_OPTIONS = _HELPER | {"error_model": "numpy", "boundscheck": False, "pipeline_class": helpers.HelperCompiler}
_USERS_OPTIONS = _HELPER | python_rules.OPTIONS
MOST_FILES_OF_USERS, _USERS = 400, "_own"

_translated: dict[str, Any] = {}  # by digest
_translating = threading.RLock()


def dispatcher(source: Source, signature: str | None = None) -> Any:
    """Return the source as a function that Numba compiles at its first call, and keeps on disk by its digest.

    With a signature it is compiled at once, and for that alone.
    """
    if is_disabled():
        return _copy(source, lambda called: dispatcher(called) if isinstance(called, Source) else called)

    def translate(value: Any) -> Any:
        # A kernel's own parts are pasted into it. Compiled one by one, they would take as long again.
        if isinstance(value, Source) and value.function.__globals__ is source.function.__globals__:
            return numba.njit(_copy(value, translate), inline="always")
        return _translate(value)

    with _translating:
        function = _copy(source, translate)
    function.__qualname__ += f"_{_COMPILER_DIGEST}{'' if source.is_ours else _USERS}"  # which names the cache's files
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    if source.is_cacheable:
        with contextlib.suppress(RuntimeError):  # no folder for the cache is writable
            compiled._cache = _Cache(function)
            if not source.is_ours:
                _drop_oldest(Path(compiled._cache.cache_path))
    if signature:
        compiled.compile(signature)
        compiled.disable_compile()
    return compiled


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk, where any trouble only means that the kernel is compiled again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            with contextlib.suppress(OSError):
                self.flush()
            return None
        # Two processes that save different signatures at once can leave the index pointing at the other's file.
        return found if found and found.signature.args == sigutils.normalize_signature(signature)[0] else None

    def save_overload(self, signature: Any, kernel: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):  # as when the disk is full
            super().save_overload(signature, kernel)


def _drop_oldest(cache: Path) -> None:
    """Every edit of a user's code leaves a kernel behind, so only the latest are kept."""
    with contextlib.suppress(OSError):  # another process is doing the same
        for path in sorted(cache.glob(f"*{_USERS}-*"), key=lambda path: path.stat().st_mtime)[:-MOST_FILES_OF_USERS]:
            path.unlink()


def is_disabled() -> bool:
    return bool(numba.config.DISABLE_JIT)


def thread_count() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)


def _translate(value: Any) -> Any:
    """Return what a kernel must see in place of a value."""
    if value is Stream:
        value = _STREAM
    if not isinstance(value, Source | Record):
        return value
    if value.digest not in _translated:
        if isinstance(value, Record):
            _translated[value.digest] = _define(value)
        elif value.function in _INTRINSICS:
            _translated[value.digest] = _INTRINSICS[value.function]
        else:
            _translated[value.digest] = extending.register_jitable(**_options(value))(_copy(value, _translate))
    return _translated[value.digest]


def _options(source: Source) -> dict[str, Any]:
    return dict(_OUR_OPTIONS if is_ours(source.function) else _USERS_OPTIONS)


def _copy(source: Source, translate: Function) -> FunctionType:
    """Return a copy of the function that sees only its source's values, translated."""
    original, scope = source.function, ModuleType(__name__)
    for (*parents, last), value in source.values.items():
        owner = scope
        for parent in parents:  # Numba reads the attributes of a module as it compiles
            owner = vars(owner).setdefault(parent, ModuleType(parent))
        setattr(owner, last, translate(value))
    cells = tuple(CellType(getattr(scope, name, None)) for name in original.__code__.co_freevars)
    function = FunctionType(original.__code__, vars(scope), original.__name__, original.__defaults__, cells)
    function.__kwdefaults__ = original.__kwdefaults__
    function.__qualname__ = f"{original.__name__}_{source.digest}"  # cached kernels are linked by name
    return function


class _Struct(types.Type):  # type: ignore[misc]
    """The type of `self` or `rng`. Each record has a subclass, so its methods reach no other type."""

    def __init__(self, record: Record, members: tuple[Any, ...]) -> None:
        self.fields = dict(zip(record.fields, members, strict=True))
        super().__init__(f"self_{digest_of([record, str(members)])}")


class _StructModel(extending.models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, struct: _Struct) -> None:
        super().__init__(manager, struct, [(f"field_{name}", member) for name, member in struct.fields.items()])


def _define(record: Record) -> Any:
    """Give a record a type of its own, with its fields and methods. Return the function that builds one."""
    kind = type("Struct", (_Struct,), {})
    extending.register_model(kind)(_StructModel)
    for name in record.fields:
        extending.make_attribute_wrapper(kind, f"field_{name}", name)
    for name, source in record.methods.items():
        extending.overload_method(kind, name, jit_options=_options(source), strict=False)(_offer(_translate(source)))

    def build(_: Any, *members: Any) -> Any:
        struct = kind(record, members)

        def pack(context: Any, builder: Any, _: Any, values: Any) -> Any:
            parts = cgutils.unpack_tuple(builder, values[0])
            value = cgutils.pack_struct(builder, parts)
            context.nrt.incref(builder, struct, value)
            return value

        return struct(types.StarArgTuple.from_types(members)), pack

    return extending.intrinsic(build)


def _offer(function: Function) -> Function:
    """Return what Numba asks for a method's code. It has the method's signature, so that keywords work."""
    return functools.wraps(function)(lambda *_, **__: function)


def _disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        array = cgutils.create_struct_proxy(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        for index, part in enumerate(kind):
            disowned = _disown(context, builder, part, builder.extract_value(value, index))
            value = builder.insert_value(value, disowned, index)
    return value


@extending.intrinsic  # type: ignore[untyped-decorator]
def _unowned(_: Any, given: Any) -> Any:
    return given(given), lambda context, builder, _, values: _disown(context, builder, given, values[0])


@extending.intrinsic  # type: ignore[untyped-decorator]
def _entry_of(_: Any, blocks: Any, index: Any) -> Any:
    """Return a pointer to an entry of a contiguous array, counted as if the array were flat."""

    def point(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.gep(cgutils.create_struct_proxy(blocks)(context, builder, values[0]).data, [values[1]])

    return types.CPointer(blocks.dtype)(blocks, types.intp), point


def reader_and_writer(example: object) -> tuple[Function, Function]:
    """Return what a kernel calls to read data of the example's type from an address, and to write it there."""
    return _reader_and_writer(numba.typeof(example))


@functools.cache
def _reader_and_writer(kind: Any) -> tuple[Function, Function]:
    def pointer(context: Any, builder: Any, address: Any) -> Any:
        return builder.inttoptr(address, context.get_value_type(kind).as_pointer())

    def load(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _disown(context, builder, kind, builder.load(pointer(context, builder, values[0])))

    def store(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[1], pointer(context, builder, values[0]))
        return context.get_dummy_value()

    def read(_: Any, address: Any) -> Any:
        return kind(types.intp), load

    def write(_: Any, address: Any, data: Any) -> Any:
        return types.none(types.intp, kind), store

    # A kernel's digest knows these two by their names alone.
    read.__name__, write.__name__ = (f"{verb}_{digest_of(_described(kind))}" for verb in ("read", "write"))
    return extending.intrinsic(read), extending.intrinsic(write)


def _described(kind: Any) -> list[Any]:
    """Return a type's name, and the fields of the named tuples in it, which the name leaves out."""
    return [str(kind), getattr(kind, "fields", ()), *map(_described, kind if isinstance(kind, types.BaseTuple) else ())]


@extending.register_jitable(**_OUR_OPTIONS)  # type: ignore[untyped-decorator]
def _view(blocks: Any, lane: int, start: int, shape: tuple[int, ...]) -> Any:
    return numba.carray(_entry_of(blocks, lane * blocks.shape[1] + start), shape)


@extending.lower_setattr_generic(_Struct)  # type: ignore[untyped-decorator]
def _assign(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    """Make `self.values = ...` and `self.values *= ...` write into the table, as they do in Python."""
    struct, given = signature.args
    field = struct.fields[name]
    if not (isinstance(field, types.Array) and field.mutable):
        advice = f"Declare that as a table, and write into it: `self.{name}[:] = ...`"
        raise CannotCompileError(f"it assigns to `self.{name}`. {advice}")
    table = builder.extract_value(values[0], list(struct.fields).index(name))
    new = context.cast(builder, values[1], given, field)
    context.compile_internal(builder, _overwrite, types.none(field, field), [table, new])


def _overwrite(table: Any, new: Any) -> None:
    if table.shape != new.shape:
        raise ValueError("a table keeps its shape")
    for index in range(table.size):
        table.flat[index] = new.flat[index]


_INTRINSICS: dict[object, object] = {objects.unowned: _unowned, objects.view: _view}
_DRAWS = {name: source_of(vars(Stream)[name]) for name in ("random", "integers", "normal")}
_STREAM = Record(digest_of(list(_DRAWS.items())), Stream._fields, _DRAWS, is_ours=True, is_cacheable=True)
_FILES = [Path(file).read_bytes() for file in (__file__, helpers.__file__, python_rules.__file__)]
_COMPILER_DIGEST = digest_of([_STREAM, *_FILES, np.__version__])  # under every kernel
