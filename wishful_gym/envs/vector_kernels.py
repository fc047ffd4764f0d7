"""The compiled loops that reset and step many copies of a world.

Each copy has its own random stream, so that resetting one disturbs no other.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wishful_gym import compiled
from wishful_gym.compiled import skip, uniform

PLACE, TIME, ENDED = range(3)  # the rows of `status`, which has a column for each copy
TILE = 512  # copies that go through all stages of a step together, while they are in the fastest cache


class Kernels(NamedTuple):
    restart: compiled.Kernel
    advance: compiled.Kernel


def observe(out: Any, places: Any, marks: Any, times: Any, clocked: bool) -> None:
    """Write observations into a flat array: the place, any marks that are shown, and perhaps the time."""
    width = len(out) // len(places)
    if width == 1:
        for index in range(len(places)):
            out[index] = places[index]
    elif width == 2 and clocked:  # the usual case, spelt out so that it vectorises
        for index in range(len(places)):
            out[2 * index], out[2 * index + 1] = places[index], times[index]
    else:
        for index in range(len(places)):
            row = out[index * width : (index + 1) * width]
            row[0], row[-1] = places[index], times[index]
            for mark in range(width - 1 - clocked):
                row[1 + mark] = marks[index, mark]


@functools.cache
def kernels(begin: Callable[..., Any], move: Callable[..., Any]) -> Kernels:
    rule = compiled.Parts(f"{move.__module__}.{move.__name__}", begin=begin, move=move)

    def start(world: Any, index: int) -> None:
        tables, keys, status, marks = world[:4]
        status[PLACE, index] = rule.begin(tables, 0, uniform(keys[index], 0))
        keys[index], status[TIME, index], status[ENDED, index] = skip(keys[index]), 0, False
        for mark in range(marks.shape[1]):
            marks[index, mark] = 0

    shared = compiled.Parts("start", start=start)

    def restart(world: Any, chosen: Any, observations: Any) -> None:
        _, _, status, marks, _, _, clock = world
        for index in range(len(chosen)):
            if chosen[index]:
                shared.start(world, index)
        observe(observations.reshape(-1), status[PLACE], marks, status[TIME], clock > 0)

    def advance(
        world: Any, actions: Any, observations: Any, rewards: Any, notes: Any, terminated: Any, truncated: Any
    ) -> int:
        """Step each copy and count those that end, or return -1 and change nothing if an action is bad."""
        tables, keys, status, marks, action_count, steps, clock = world
        bad = 0
        for index in range(len(actions)):
            bad += int(np.uint64(actions[index]) >= np.uint64(action_count))
        if bad:
            return -1
        endings, width, flat = 0, observations.size // len(actions), observations.reshape(-1)
        for first in range(0, len(actions), TILE):
            tile = slice(first, min(first + TILE, len(actions)))
            places, times, were_over = status[PLACE][tile], status[TIME][tile], status[ENDED][tile]
            own_keys, own_marks, taken = keys[tile], marks[tile], actions[tile]
            paid, noted, ended, cut_short = rewards[tile], notes[tile], terminated[tile], truncated[tile]

            # Only the rule cannot be vectorised, so it gets a loop to itself. Its chances wait in `paid`.
            restarts = 0
            for index in range(len(taken)):
                paid[index], own_keys[index] = uniform(own_keys[index], 0), skip(own_keys[index])
                times[index] += 1
                restarts += were_over[index]
            for index in range(len(taken)):
                places[index], paid[index], noted[index], ended[index] = rule.move(
                    tables, 0, own_marks[index], places[index], taken[index], paid[index]
                )
            for index in range(len(taken) if restarts else 0):
                if were_over[index]:
                    shared.start(world, first + index)
                    paid[index], noted[index], ended[index] = 0.0, 0.0, False
            for index in range(len(taken)):
                were_over[index] = over = ended[index] | (times[index] == steps)
                ended[index] |= over & (times[index] == clock - 1)
                cut_short[index] = over & (not ended[index])
                endings += over
            observe(flat[tile.start * width : tile.stop * width], places, own_marks, times, clock > 0)
        return endings

    return Kernels(compiled.kernel(restart, rule), compiled.kernel(advance, rule, release_gil=False))
