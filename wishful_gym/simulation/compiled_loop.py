"""An agent and a world in one compiled loop."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wishful_gym import compiled
from wishful_gym.agents.base import Mind
from wishful_gym.compiled import skip, substream, uniform
from wishful_gym.world import Rule, World, state_seen

LUCK, CHOICE = 0, 1  # a run's two streams, kept apart so that compared agents meet the same luck


@functools.cache
def _kernel(agent: compiled.Parts, begin: Callable[..., Any], move: Callable[..., Any], actions: int) -> compiled.Kernel:
    rule = compiled.Parts(f"{move.__module__}.{move.__name__}_{actions}", begin=begin, move=move)

    def live(mind: Any, world: Any, key: Any, first: int, last: int, episodes: Any, trials: Any, stop: Any) -> None:
        fixed, tables, memory, at_birth, out = mind
        rule_tables, marks, shown, models, steps, terminates = world
        me = agent.assemble(*fixed, tables)
        out = out[: actions or len(out)]
        for run in range(first, last):
            for index in range(len(memory)):
                memory[index] = at_birth[index]
            model = run % models if models > 1 else 0
            luck, choice = substream(substream(key, run), LUCK), substream(substream(key, run), CHOICE)
            for episode in range(episodes.shape[1]):
                if stop[0]:
                    return
                for index in range(len(marks)):
                    marks[index] = 0
                place = rule.begin(rule_tables, model, uniform(luck, steps))
                state = state_seen(place, marks, shown)
                total, notes, moves, t, ended = 0.0, 0.0, 0, 0, False
                while t < steps and not ended:
                    action = agent.choose(me, state, t, model, uniform(choice, t), out)
                    before = place
                    place, reward, note, ended = rule.move(rule_tables, model, marks, place, action, uniform(luck, t))
                    next_state = state_seen(place, marks, shown)
                    terminated = ended or (terminates and t + 1 == steps)
                    agent.update(me, state, action, reward, next_state, terminated)
                    if len(trials):
                        trial = trials[run, episode, t]
                        trial.state, trial.action, trial.reward = state, action, reward
                        trial.next_state, trial.terminated = next_state, terminated
                    total, notes, moves = total + reward, notes + note, moves + (place != before)
                    state, t = next_state, t + 1
                summary = episodes[run, episode]
                summary.total, summary.length, summary.notes, summary.moves = total, t, notes, moves
                summary.information = agent.information(me)
                luck, choice = skip(luck, steps + 1), skip(choice, steps)

    return compiled.kernel(live, agent, rule)


def run(mind: Mind, world: World, rule: Rule, key: np.uint64, episodes: Any, trials: Any) -> None:
    """Fill `episodes`, shape (runs, episodes), and `trials` unless it is empty."""
    layout, stop = world.layout, np.zeros(1)
    steps = layout.steps or 0
    kernel = _kernel(mind.parts, rule.begin, rule.move, 0)
    at_birth = np.concatenate([np.zeros(0), *(table.ravel() for table in mind.tables)])
    edges = np.cumsum([0, *(table.size for table in mind.tables)]).tolist()

    def work(first: int, last: int) -> None:
        memory = compiled.scratch(at_birth)
        tables = tuple(memory[edges[i] : edges[i + 1]].reshape(it.shape) for i, it in enumerate(mind.tables))
        marks = compiled.scratch(np.zeros(rule.marks, np.uint8))
        own_mind = (mind.fixed, tables, memory, at_birth, compiled.scratch(np.zeros(layout.actions)))
        own_world = (rule.tables, marks, len(layout.shape) - 1, world.models, steps, steps == layout.clock - 1)
        kernel(own_mind, own_world, key, first, last, episodes, trials, stop)

    step_cost = 5 * layout.actions + at_birth.size // layout.states
    compiled.in_parallel(work, len(episodes), episodes.shape[1] * steps * step_cost + at_birth.size, stop)
