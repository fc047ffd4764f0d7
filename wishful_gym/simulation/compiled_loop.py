"""An agent and a world in one compiled loop."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents.base import Mind
from wishful_gym.compiled import as_chance, skip, substream, uniform
from wishful_gym.simulation.result import TRIAL
from wishful_gym.worlds.world import World, state_seen

LUCK, CHOICE, OWN = 0, 1, 2  # a run's streams, kept apart so that compared agents meet the same luck


# A life between two steps.
LIFE = np.dtype([("total", "f8"), ("notes", "f8")] + [(name, "u4") for name in ("model", "place", "moves", "length")])
# Each step waits on the one before. Agents without memory take turns, so the processor has other work meanwhile.
TURNS = 64


class Shape(NamedTuple):
    """What a loop is compiled for."""

    turns: int
    few_actions: int
    shows_marks: bool
    record: bool


def luck_key(key: np.uint64, run: int, episode: int, steps: int) -> Any:
    """Return the stream whose draw t decides step t of an episode, and whose draw `steps` decides its start."""
    return skip(substream(substream(key, run), LUCK), episode * (steps + 1))


def luck_of(key: np.uint64, run: int, episode: int, steps: int) -> Iterator[list[float]]:
    """Yield the same chances for an env to take, so that agents in plain Python meet that luck too."""
    with np.errstate(over="ignore"):
        stream = luck_key(key, run, episode, steps)
    for draws in itertools.chain([[steps]], (np.arange(t, t + 256)[::-1] for t in itertools.count(0, 256))):
        yield as_chance(substream(stream, np.asarray(draws))).tolist()


@functools.cache
def _kernel(
    agent: compiled.Parts, begin: Callable[..., Any], move: Callable[..., Any], shape: Shape
) -> compiled.Kernel:
    rule = compiled.Parts("_".join(map(str, [move.__module__, move.__name__, *shape])), begin=begin, move=move)
    (turns, few_actions, shows, record), is_users = shape, agent.is_users

    def live(mind: Any, world: Any, key: Any, first: int, last: int, episodes: Any, trials: Any, stop: Any) -> None:
        fixed, tables, memory, at_birth, out, lives, keys, chances = mind
        rule_tables, marks, models, steps, terminates = world
        if few_actions and len(out) != few_actions:  # never so, but now the compiler knows the length
            return
        me = agent.assemble(*fixed, tables, len(out))
        shown = marks.shape[1] if shows else 0
        for run in range(first, last, turns):
            count = 1 if turns == 1 else min(turns, last - run)
            for index in range(len(memory)):
                memory[index] = at_birth[index]
            if is_users:  # whose methods may draw from Numba's own generators, of which each thread has a pair
                np.random.seed(np.uint32(substream(substream(key, run), OWN)))  # noqa: NPY002
                random.seed(int(np.uint32(substream(substream(key, run), OWN + 1))))
            for episode in range(episodes.shape[1]):
                if stop[0]:
                    return
                for turn in range(count):
                    life, own_key = lives[turn], substream(key, run + turn)
                    keys[2 * turn + LUCK] = luck_key(key, run + turn, episode, steps)
                    keys[2 * turn + CHOICE] = skip(substream(own_key, CHOICE), episode * steps)
                    life.model = (run + turn) % models if models > 1 else 0
                    life.total, life.notes, life.moves, life.length = 0.0, 0.0, 0, steps
                    for index in range(marks.shape[1]):
                        marks[turn, index] = 0
                    life.place = rule.begin(rule_tables, life.model, uniform(keys[2 * turn + LUCK], steps))
                alive = count
                for t in range(steps):
                    for index in range(2 * count):
                        chances[index] = uniform(keys[index], t)
                    for turn in range(count):
                        life = lives[turn]
                        if t >= life.length:
                            continue
                        model, before, state = life.model, life.place, state_seen(life.place, marks[turn], shown)
                        action = agent.choose(me, state, t, model, chances[2 * turn + CHOICE], out)
                        place, reward, note, ended = rule.move(
                            rule_tables, model, marks[turn], before, action, chances[2 * turn + LUCK]
                        )
                        next_state = state_seen(place, marks[turn], shown)
                        terminated = ended or (terminates and t + 1 == steps)
                        agent.update(me, state, action, reward, next_state, terminated)
                        if record:
                            trial = trials[run + turn, episode, t]
                            trial.state, trial.action, trial.reward = state, action, reward
                            trial.next_state, trial.terminated = next_state, terminated
                        life.total += reward
                        life.notes += note
                        life.moves += place != before
                        life.place = place
                        if ended:
                            life.length, alive = t + 1, alive - 1
                    if not alive or stop[0]:
                        break
                for turn in range(count):
                    life, summary = lives[turn], episodes[run + turn, episode]
                    summary.total, summary.length = life.total, life.length
                    summary.notes, summary.moves = life.notes, life.moves
                    summary.information = agent.information(me)

    return compiled.kernel(live, agent, rule)


def run(mind: Mind, world: World, key: np.uint64, episodes: np.ndarray, record: bool) -> tuple[np.ndarray, list[Any]]:
    """Fill `episodes`, shape (runs, episodes). Return any recorded steps, and the last run's tables."""
    layout, rule, stop = world.layout, world.rule, np.zeros(1)
    assert rule is not None
    trials = np.zeros((*episodes.shape, layout.steps or 0) if record else (0, 0, 0), TRIAL)
    steps, turns = layout.steps or 0, 1 if mind.tables else TURNS
    shape = Shape(turns, compiled.few(layout.actions), len(layout.shape) > 1, record)
    kernel = _kernel(mind.parts, rule.begin, rule.move, shape)
    at_birth, _ = mind.own_memory()
    blanks = [np.zeros((turns, rule.marks), np.uint8), np.zeros(layout.actions), np.zeros(turns, LIFE)]
    blanks += [np.zeros(2 * turns, np.uint64), np.zeros(2 * turns)]
    learnt: list[Any] = []

    def work(first: int, last: int) -> None:
        marks, *workspace = map(compiled.scratch, blanks)
        memory, tables = mind.own_memory()
        own_world = (rule.tables, marks, world.models, steps, steps == layout.clock - 1)
        kernel((mind.fixed, tables, memory, at_birth, *workspace), own_world, key, first, last, episodes, trials, stop)
        if last == len(episodes):
            learnt.extend(tables)

    step_cost = 2 * layout.actions + 4 * at_birth.size // layout.states
    compiled.in_parallel(work, len(episodes), episodes.shape[1] * steps * step_cost + at_birth.size, stop)
    return trials, learnt
