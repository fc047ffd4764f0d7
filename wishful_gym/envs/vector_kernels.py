"""The compiled loops that reset and step many copies of a world."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wishful_gym import compiled
from wishful_gym.compiled import skip, uniform

# One copy of the world. Its random stream is its own, so resetting it disturbs no other.
SLOT = np.dtype([("key", "u8"), ("place", "u4"), ("t", "i4"), ("ended", "?")], align=True)


class Kernels(NamedTuple):
    restart: compiled.Kernel
    advance: compiled.Kernel


def next_chance(slot: Any) -> float:
    chance, slot.key = uniform(slot.key, 0), skip(slot.key)
    return chance


def observe(out: Any, index: int, place: int, marks: Any, t: int, clocked: bool) -> None:
    if out.ndim == 1:
        out[index] = place
        return
    out[index, 0] = place
    for mark in range(out.shape[1] - 1 - clocked):
        out[index, 1 + mark] = marks[mark]
    if clocked:
        out[index, out.shape[1] - 1] = t


@functools.cache
def kernels(begin: Callable[..., Any], move: Callable[..., Any], clocked: bool) -> Kernels:
    rule = compiled.Parts(f"{move.__module__}.{move.__name__}_{clocked}", begin=begin, move=move)

    def start(tables: Any, slot: Any, marks: Any) -> None:
        slot.place, slot.t, slot.ended = rule.begin(tables, 0, next_chance(slot)), 0, False
        for mark in range(len(marks)):
            marks[mark] = 0

    shared = compiled.Parts("start", start=start)

    def restart(tables: Any, slots: Any, marks: Any, chosen: Any, observations: Any) -> None:
        for index in range(len(slots)):
            if chosen[index]:
                shared.start(tables, slots[index], marks[index])
            observe(observations, index, slots[index].place, marks[index], slots[index].t, clocked)

    def advance(
        world: Any, actions: Any, observations: Any, rewards: Any, notes: Any, terminated: Any, truncated: Any
    ) -> int:
        """Step each copy and count those that end, or return -1 and change nothing if an action is bad."""
        tables, slots, marks, action_count, steps, terminates = world
        bad = False
        for index in range(len(slots)):
            bad |= np.uint64(actions[index]) >= np.uint64(action_count)
        if bad:
            return -1
        endings = 0
        for index in range(len(slots)):
            slot, own_marks = slots[index], marks[index]
            reward, note, ended, out_of_time = 0.0, 0.0, False, False
            if slot.ended:
                shared.start(tables, slot, own_marks)
            else:
                chance = next_chance(slot)
                slot.place, reward, note, ended = rule.move(tables, 0, own_marks, slot.place, actions[index], chance)
                slot.t += 1
                out_of_time = slot.t == steps
            observe(observations, index, slot.place, own_marks, slot.t, clocked)
            rewards[index], notes[index] = reward, note
            terminated[index] = ended | (out_of_time & terminates)
            truncated[index] = out_of_time & (not terminates) & (not ended)
            slot.ended = ended | out_of_time
            endings += slot.ended
        return endings

    return Kernels(compiled.kernel(restart, rule), compiled.kernel(advance, rule, release_gil=False))
