"""How plain functions become machine code: compiling, caching, threads and random streams.

No other package knows Numba, and it is not imported until a kernel is asked for.
"""

from wishful_gym.compiled.kernels import (
    LANES,
    CannotCompileError,
    Kernel,
    Parts,
    as_tuple,
    bind,
    is_library,
    is_ours,
    kernel,
    lane_room,
    pinned,
    source_digest,
    types_of,
)
from wishful_gym.compiled.streams import seed_key, skip, substream, uniform
from wishful_gym.compiled.threads import aligned, in_parallel, scratch

__all__ = [
    "LANES",
    "CannotCompileError",
    "Kernel",
    "Parts",
    "aligned",
    "as_tuple",
    "bind",
    "in_parallel",
    "is_library",
    "is_ours",
    "kernel",
    "lane_room",
    "pinned",
    "scratch",
    "seed_key",
    "skip",
    "source_digest",
    "substream",
    "types_of",
    "uniform",
]
