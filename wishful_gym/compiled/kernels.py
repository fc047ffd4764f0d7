"""A kernel is a plain function that can also be run compiled, together with everything that it calls."""

import functools
import pickle
from collections.abc import Callable
from typing import Any

from wishful_gym.compiled.sources import Source, source_of


class Kernel:
    """Compiles at its first call with each kind of argument."""

    def __init__(self, source: Source) -> None:
        from wishful_gym.compiled import jit

        self.digest, self.is_ours = source.digest, source.is_ours
        self.is_disabled = jit.is_disabled()
        """Whether NUMBA_DISABLE_JIT is set, so that a call runs plain Python."""
        self._dispatcher = jit.dispatcher(source)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._dispatcher(*arguments)
        except (EOFError, pickle.UnpicklingError):  # the cache on disk is damaged
            self._dispatcher.recompile()  # which empties it
            return self._dispatcher(*arguments)


@functools.cache
def kernel(function: Callable[..., Any], **replaced: Source | Callable[..., Any]) -> Kernel:
    """Return one of our functions as a kernel, with some of its module's globals `replaced`."""
    return Kernel(source_of(function, replaced))
