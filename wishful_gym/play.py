"""A person plays a world in the terminal."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from wishful_gym import checks, zoo
from wishful_gym.agents import Learner, Planner, UniformRandom
from wishful_gym.catalog import lookup
from wishful_gym.catalog.calls import parse_call
from wishful_gym.envs.single import WorldEnv
from wishful_gym.mdp.policy import evaluate
from wishful_gym.output.tables import write_csv
from wishful_gym.simulation.result import TRIAL, trial_table
from wishful_gym.simulation.sampled import simulate
from wishful_gym.worlds.reward_world import RewardWorldEnv
from wishful_gym.worlds.world import World

HUMAN_STEPS = 50  # in place of a world's own default, which is meant for machines
EXIT = ("x", "exit")


def play(
    world: str,
    out: Path,
    subject: str,
    episodes: int,
    seed: int | None,
    ask: Callable[[str], str] = input,
    show: Callable[[str], object] = print,
) -> pd.DataFrame | None:
    """Play, saving the trial file after every choice. Return the player's return beside the agents', if any."""
    name, keywords = parse_call(world)
    name = lookup.world_id(name)
    if "steps" in (lookup.world_keywords(name) or {}):
        keywords.setdefault("steps", HUMAN_STEPS)
    env = gym.make(name, **keywords, render_mode="ansi")
    if not isinstance(env, WorldEnv):
        raise ValueError(f"{name} is not one of our worlds, so it cannot be played here")
    if out.exists():
        raise FileExistsError(f"{out} already exists: choose another file")
    layout, call = (env.world.layout, f"{name}({', '.join(f'{key}={value!r}' for key, value in keywords.items())})")
    size = checks.whole("episodes", episodes, 1, 10_000), layout.steps or 0
    recorded, lengths = np.zeros((1, *size), TRIAL), np.zeros((1, episodes))
    with suppress(EOFError, KeyboardInterrupt):
        for episode in range(episodes):
            observation, _ = env.reset(seed=None if episode else seed)
            for t in range(size[1]):
                show(_view(env))
                action, state = (_ask_for_action(env.world.action_names, ask, show), layout.read(observation)[0])
                observation, reward, terminated, truncated, _ = env.step(action)
                recorded[0, episode, t] = state, action, reward, layout.read(observation)[0], terminated
                lengths[0, episode] += 1
                write_csv(trial_table(recorded, lengths, env.world).assign(subject=subject, world=call), out)
                if terminated or truncated:
                    break
            show(_view(env))
    if not lengths.any():
        return None
    show("\nYour choices are saved. Now the agents play.")
    # An episode that ended by itself counts as a whole one, and one that was left counts as far as it went.
    spans = [size[1] if recorded["terminated"][0, it].any() else int(n) for it, n in enumerate(lengths[0]) if n]
    rows = [("you", recorded["reward"].sum()), *_rivals(env, spans)]
    return pd.DataFrame(rows, columns=["player", "return"]).sort_values("return", ascending=False, kind="stable")


def _view(env: WorldEnv) -> str:
    """Draw the episode, without what the observation hides."""
    timeline = env.timeline(env.scene())
    if len(env.world.layout.shape) == 1:
        legend = {kind: meaning for kind, meaning in timeline.legend.items() if kind != "prize"}
        timeline = dataclasses.replace(timeline, prizes=[], legend=legend)
    return "\n" + timeline.text().rstrip()


def _ask_for_action(names: list[str], ask: Callable[[str], str], show: Callable[[str], object]) -> int:
    menu = "  ".join(f"[{number}] {name}" for number, name in enumerate(names))
    while True:
        answer = ask(f"{menu}  [x] exit > ").strip().casefold()
        if answer in EXIT:
            raise EOFError
        matches = [number for number, name in enumerate(names) if answer == str(number)] or [
            number for number, name in enumerate(names) if answer and name.casefold().startswith(answer)
        ]
        if len(matches) == 1:
            return matches[0]
        show("Type an action's number or the start of its name.")


def _rivals(env: WorldEnv, spans: list[int]) -> Iterator[tuple[str, float]]:
    """Yield what others would expect from episodes of these lengths."""

    def expected(agent: Any, world: World) -> float:
        if world.has_mdp:
            return sum(float(world.mdp.from_start(evaluate(world.mdp.lasting(n), agent.policy))[0]) for n in spans)
        return sampled(agent, world)

    def sampled(agent: Any, world: World) -> float:
        steps = simulate(agent, world, runs=runs, episodes=len(spans), record=True).recorded
        assert steps is not None
        return float(sum(steps["reward"][:, episode, :n].sum(axis=1).mean() for episode, n in enumerate(spans)))

    world = env.world
    runs = max(10, 400_000 // (len(spans) * (world.layout.steps or 1)))
    if world.has_mdp:
        yield "the optimum", expected(Planner(world), world)
        for beliefs in ["realistic", *world.mdp.beliefs]:
            yield (
                f"{beliefs.replace('_', ' ')} planner, horizon 5",
                expected(Planner(world, horizon=5, beliefs=beliefs), world),
            )
    elif isinstance(env, RewardWorldEnv) and env.spec:
        keywords: dict[str, Any] = {**env.spec.kwargs, "observe": "all"}
        with suppress(ValueError):  # too large to solve
            seeing = RewardWorldEnv(**keywords).world
            yield "the ceiling: a planner that sees every reward", expected(Planner(seeing), seeing)
    for name in zoo.ALGORITHMS:
        with suppress(ValueError):  # not trained in this world
            yield f"{name}, trained", expected(zoo.load(name, env), world)
    for name, kind in lookup.AGENTS.items():
        if issubclass(kind, Learner):
            yield f"{name}, learning from scratch (a sampled mean)", sampled(kind(world), world)
    yield "choosing at random", expected(UniformRandom(world), world)
