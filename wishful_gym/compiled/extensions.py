"""What Numba has to be taught: plain helpers, room on the stack, and arguments that are converted only once."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target


def teach(helper: Callable[..., Any], trusted: bool) -> None:
    """Let kernels call a plain function. A trusted one that is passed a constant is compiled for that very value."""
    options = {"_nrt": not trusted, "boundscheck": not trusted, "forceinline": trusted, "error_model": "numpy"}
    extending.overload(helper, options, strict=False, prefer_literal=trusted)(lambda *arguments, **keywords: helper)


def teach_as_stack_room(function: Callable[[], Any], length: int) -> None:
    """Make a kernel's call of the function reserve `length` floats on the caller's stack."""

    def reserve(context: Any, builder: Any, *_: Any) -> Any:
        room = cgutils.alloca_once(builder, context.get_value_type(types.float64), length)
        room.align = 64
        return room

    extending.type_callable(function)(lambda _: lambda: types.CPointer(types.float64))
    extending.lower_builtin(function)(reserve)


class Pinned(int):
    """The address of a tuple in Numba's own layout. Converting its arrays anew would cost more than most steps."""

    contents: tuple[Any, ...]
    kind: Any
    room: Any

    def __new__(cls, contents: tuple[Any, ...], lay_down: Callable[[int, Any], None]) -> Self:
        kind, context = PinnedTuple(tuple(map(numba.typeof, contents))), cpu_target.target_context
        room = np.empty(context.get_abi_sizeof(context.get_value_type(kind)), np.uint8)
        lay_down(room.ctypes.data, contents)
        address = super().__new__(cls, room.ctypes.data)
        address.contents, address.kind, address.room = contents, kind, room  # keeps all that it points to alive
        return address

    def __reduce__(self) -> NoReturn:
        raise TypeError("a copy of an address would point into the original")


class PinnedTuple(types.Tuple):  # type: ignore[misc]
    def __new__(cls, members: Any = ()) -> Any:
        return object.__new__(cls)

    def __init__(self, members: tuple[Any, ...]) -> None:
        super().__init__(members)
        self.name = f"Pinned{self.name}"  # type: ignore[has-type]


def _store(_: Any, address: Any, contents: Any) -> Any:
    def store(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()))

    return types.void(address, contents), store


def _load(kind: Any, address: Any, unboxing: Any) -> Any:
    layout = unboxing.context.get_value_type(kind).as_pointer()
    pointer = unboxing.builder.bitcast(unboxing.pyapi.long_as_voidptr(address), layout)
    return extending.NativeValue(unboxing.builder.load(pointer))


store = extending.intrinsic(_store)
extending.register_model(PinnedTuple)(extending.models.TupleModel)
extending.typeof_impl.register(Pinned)(lambda pinned, _: pinned.kind)
extending.unbox(PinnedTuple)(_load)
