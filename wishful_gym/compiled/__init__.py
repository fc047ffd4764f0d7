"""How plain functions become machine code: compiling, caching, threads and random streams.

No other package knows Numba, and it is not imported until a kernel is asked for.
"""

from wishful_gym.compiled.kernels import (
    LANES,
    CannotCompileError,
    Kernel,
    as_tuple,
    bind,
    few,
    is_outdated,
    kernel,
    lane_room,
    pinned,
)
from wishful_gym.compiled.sources import Parts, is_ours
from wishful_gym.compiled.streams import as_chance, seed_key, skip, substream, uniform
from wishful_gym.compiled.threads import aligned, in_parallel, scratch

__all__ = [
    "LANES",
    "CannotCompileError",
    "Kernel",
    "Parts",
    "aligned",
    "as_chance",
    "as_tuple",
    "bind",
    "few",
    "in_parallel",
    "is_ours",
    "is_outdated",
    "kernel",
    "lane_room",
    "pinned",
    "scratch",
    "seed_key",
    "skip",
    "substream",
    "uniform",
]
