"""Posterior prediction: a fitted agent does each participant's task in their place, with the same design."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from wishful_gym.agents.choosing import pick
from wishful_gym.analysis.signature import averaged, general_measures, steps_of
from wishful_gym.core.checks import Floats, Info, Ints, Observation
from wishful_gym.core.rollout import Actor, Episode, RandomActor, Transition, endless, rollout
from wishful_gym.envs.single import TaskEnv
from wishful_gym.fitting.estimates import Drawn, Estimates
from wishful_gym.fitting.likelihood.stepwise import ByRow, Likelihood, StepwiseAgent, rows_alike
from wishful_gym.trials.trials import Trials
from wishful_gym.worlds.steps import STEP, shown_in
from wishful_gym.worlds.world import World, world_of

NEAREST = 5  # how many of a person's nearest trials an outcome is borrowed from
RANDOM_STEPS = 5000  # in which a task that has no MDP must end an episode, if it is to count as one that can
ByChoice = dict[tuple[float, ...], Ints]  # where each state and action led to an outcome that was shown
PEOPLE = "people"
ENOUGH_STEPS, MOST_STEPS, MOST_RUNS = 10_000, 50_000, 20


def simulate_subjects(
    likelihood: Likelihood, drawn: Drawn, rng: np.random.Generator, only: Iterable[int] | None = None
) -> Trials:
    """Return the trials of agents with these parameters, in the place of every participant or of `only` some."""
    data, names = likelihood.data, list(likelihood.data.by_subject)
    if reason := why_not_simulated(data):
        raise ValueError(f"the task cannot be simulated, because {reason}")
    outcomes, can_end = Outcomes(data, rng), functools.cache(_can_end_early)
    by_subject, shown, sources = {}, list[Floats](), list[int]()
    for subject in range(len(names)) if only is None else only:
        choices, world = likelihood.people[subject], world_of(data.first_env(subject))
        blocks = _split_after(choices, np.roll(choices["starts_block"], -1))
        actor = FittedActor(likelihood, drawn.values[subject], drawn.by_row)
        schedule = _in_worlds(data, blocks, can_end, rng) if world.has_task else _yoked(world, blocks, outcomes, rng)
        for _ in rollout(actor, None, schedule):
            pass
        by_subject[names[subject]] = steps = np.array(actor.steps, STEP)
        sources += steps["row"].tolist()
        steps["row"] = len(shown) + np.arange(len(steps))
        if world.has_task:
            stages = len(choices) // len(np.unique(choices["row"]))  # the steps of one trial
            steps["line"] = np.arange(len(steps)) // stages
        shown += actor.shown
    covariates = data.covariates.reindex(sources).reset_index(drop=True)
    return replace(data, by_subject=by_subject, shown=np.array(shown), covariates=covariates, skipped={}, unused=[])


def why_not_simulated(data: Trials) -> str | None:
    """Return why outcomes that are borrowed from other trials cannot stand in for an unknown world, if so."""
    if all(world.has_task for world in data.worlds):
        return None
    steps = data.steps
    is_inner_end = steps["ends_episode"] & ~np.roll(steps["starts_block"], -1)
    if len(np.unique(steps["t"][is_inner_end])) > 1:
        cause = "its episodes differ in length, so choices may end them"
    elif features := _features_behind_rewards(data, steps[steps["teaches"]]):
        cause = f"its rewards may depend on {' and '.join(features)}"
    else:
        return None
    return f"{cause}, and only the world's rules can say how: give the env"


def _features_behind_rewards(data: Trials, steps: np.ndarray) -> list[str]:
    """Return the features that vary among the trials of one state and action, where the reward varies too."""
    entries = world_of(data.env).layout.feature_entries
    table = pd.DataFrame(data.shown[steps["row"]]).assign(reward=steps["reward"])
    varies = table.groupby([steps["state"], steps["action"]]).nunique() > 1
    is_suspect = varies[varies["reward"]].any()
    return [name for name, columns in entries.items() if name != "offered" and is_suspect[list(columns)].any()]


@dataclass(frozen=True, kw_only=True)
class DesignedEpisode(Episode):
    design: np.ndarray
    """The person's own steps, which say where trials were forced or gave no feedback."""
    uniform: Callable[[], float]
    """Draws the number that decides the next choice."""


class FittedActor(Actor):
    """Makes the free choices of a design, and records all its steps."""

    def __init__(self, likelihood: Likelihood, values: dict[str, float], by_row: ByRow) -> None:
        self._values_at: Callable[[np.void], dict[str, float]] = lambda step: values | by_row.get(step["row"], {})
        self._model, self._envs = likelihood.model, likelihood.data.envs
        self.steps: list[np.void] = []
        self.shown: list[Floats] = []

    def begin(self, episode: Episode) -> None:
        assert isinstance(episode, DesignedEpisode)
        believed = self._envs[episode.design["world"][0]]
        if episode.is_fresh:
            self._agent = StepwiseAgent(self._model, believed, self._values_at(episode.design[0]))
        self._world, self._layout = world_of(believed), world_of(believed).layout
        self._design, self._uniform, self._env = iter(episode.design), episode.uniform, episode.env

    def act(self, observation: Observation) -> int:
        if (planned := next(self._design, None)) is not None:
            step = planned.copy()
        else:  # the episode goes on for longer than the person's did
            step = self.steps[-1].copy()
            step["t"], step["starts_block"], step["is_scored"], step["teaches"] = step["t"] + 1, False, True, True
        self._agent.use(self._envs[step["world"]], self._values_at(step))
        step["state"], features = self._layout.read(observation)[0], self._layout.features_in(observation)
        action = pick(self._agent.probabilities(step["state"], int(step["t"]), features), self._uniform())
        # A world that is played afresh may not offer the action that the person was made to take.
        offer = self._layout.feature_entries.get("offered") if self._world.has_task else None
        if step["is_scored"] or (offer and not features[offer[step["action"]]]):
            step["action"] = action
        self.steps.append(step)
        return int(step["action"])

    def learn(self, step: Transition) -> None:
        record = self.steps[-1]
        record["reward"], record["next_state"] = step.reward, self._layout.read(step.next_observation)[0]
        # In a file, a trial that stands alone terminates without ending its episode.
        record["terminated"] = step.terminated
        record["ends_episode"] = step.truncated or (step.terminated and self._world.has_task)
        self.shown.append(shown_in(self._layout, step.observation, step.next_info, self._env))
        self._agent.learn(record, self.shown[-1])


def _in_worlds(
    data: Trials, blocks: list[np.ndarray], can_end: Callable[[World], bool], rng: np.random.Generator
) -> Iterator[DesignedEpisode]:
    """Schedule the person's episodes. Each is as long as theirs was, unless it was the world that ended theirs."""
    for block in (part for it in blocks for part in _split_after(it, it["world"] != np.roll(it["world"], -1))):
        world = world_of(data.envs[block["world"][0]])
        # A world with no clock may have been played for longer than its own length.
        env = TaskEnv(world.lasting(max(world.layout.steps or 1, int(block["t"].max()) + 1)))
        env.np_random = rng
        ends_episode = block["ends_episode"]
        was_ended = block["terminated"] if data.has("terminated") else ends_episode & (ends_episode.sum() > 1)
        was_ended = was_ended & (was_ended.any() and can_end(world))
        ends = ends_episode | was_ended
        for episode, is_open in zip(_split_after(block, ends), _split_after(was_ended, ends), strict=True):
            design = episode.copy()
            design["t"] = np.arange(len(design))  # missed trials are not played
            steps, is_fresh = None if is_open[-1] else len(design), design["starts_block"][0]
            yield DesignedEpisode(env=env, steps=steps, is_fresh=is_fresh, design=design, uniform=env.stream.random)


def _can_end_early(world: World) -> bool:
    if world.has_mdp:
        return bool(world.mdp.terminal.any())
    env = TaskEnv(world)
    steps = itertools.islice(rollout(RandomActor(env, seed=0), env, endless(seed=0)), RANDOM_STEPS)
    return any(step.terminated and step.t + 1 != world.layout.steps for step in steps)


def _split_after(steps: np.ndarray, is_last: np.ndarray) -> list[np.ndarray]:
    return np.split(steps, 1 + np.flatnonzero(is_last[:-1]))


def _yoked(
    world: World, blocks: list[np.ndarray], outcomes: "Outcomes", rng: np.random.Generator
) -> Iterator[DesignedEpisode]:
    for block in blocks:
        env, uniform = YokedEnv(world, block, outcomes), iter(rng.random(len(block))).__next__
        while env.index < len(block):
            yield DesignedEpisode(env=env, is_fresh=env.index == 0, design=block[env.index :], uniform=uniform)


class YokedEnv:
    """Stands in for a world that is known only by its trials, for one block of one person.

    The agent meets the person's own states and features. Where it does as they did, it gets what they got. Otherwise
    it borrows the outcome of the same action in the same state: from one of the person's nearest trials in the block,
    or else from anyone's.
    """

    def __init__(self, world: World, block: np.ndarray, outcomes: "Outcomes") -> None:
        self._world, self._block, self._outcomes, self._own = world, block, outcomes, _by_choice(block)
        self.index = 0
        """Of the next trial."""

    def reset(self, *, seed: int | None = None) -> tuple[Observation, Info]:
        return self._enter(self._block[self.index]["state"]), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Info]:
        layout, choice = self._world.layout, (self._state, action)
        source = own = self._block[self.index]
        if own["teaches"] and choice != (own["state"], own["action"]):
            if choice in self._own:
                source = self._block[self._outcomes.nearby(self._own[choice], self.index)]
            elif (other := self._outcomes.anyones(choice, self._world)) is not None:
                source = other
        self.index += 1
        info = layout.feedback_as_info(self._outcomes.shown[source["row"], layout.feature_count :])
        truncated = bool(own["ends_episode"]) or self.index == len(self._block)
        return self._enter(source["next_state"]), float(source["reward"]), bool(source["terminated"]), truncated, info

    def _enter(self, state: int) -> Observation:
        layout, trial = self._world.layout, self._block[min(self.index, len(self._block) - 1)]
        self._state = int(state)
        features = self._outcomes.shown[trial["row"], : layout.feature_count]
        observation: Observation = layout.observation(self._state, 0, features)
        return observation


class Outcomes:
    """Everyone's outcomes, from which to borrow at random."""

    def __init__(self, data: Trials, rng: np.random.Generator) -> None:
        self.shown, self._steps, self._rng = data.shown, data.steps, rng
        self._everyones = _by_choice(self._steps)

    def nearby(self, indices: Ints, index: int) -> int:
        """Return one of the sorted indices that lie nearest to this one."""
        place = int(indices.searchsorted(index))
        window = indices[max(0, place - NEAREST) : place + NEAREST]
        nearest = window[np.argsort(np.abs(window - index), kind="stable")[:NEAREST]]
        return int(nearest[self._rng.integers(len(nearest))])

    def anyones(self, choice: tuple[int, int], world: World) -> np.void | None:
        """Return a step with this state and action whose reward the world can pay, if one is found."""
        indices = self._everyones.get(choice, np.zeros(0, np.int64))
        some = self._steps[self._rng.choice(indices, 20 * bool(len(indices)))]
        if world.reward_values is not None:
            some = some[np.isin(some["reward"], world.reward_values)]
        return some[0] if len(some) else None


def _by_choice(steps: np.ndarray) -> ByChoice:
    taught = np.flatnonzero(steps["teaches"])
    choices = np.column_stack([steps["state"], steps["action"]])[taught]
    return {choice: taught[rows] for choice, rows in rows_alike(choices).items()}


def signatures(data: Trials, fits: list[Estimates], seed: int) -> dict[str, pd.DataFrame]:
    """Return the people's behaviour beside that of the fitted agents' simulations, by title."""
    names, count = list(data.by_subject), len(data.steps)
    # A large study is represented by evenly spaced participants.
    chosen = range(0, len(names), math.ceil(count / MOST_STEPS))
    runs = min(MOST_RUNS, math.ceil(ENOUGH_STEPS / count))
    sources = {PEOPLE: steps_of(replace(data, by_subject={names[it]: data.by_subject[names[it]] for it in chosen}))}
    for fit in fits:
        rng = np.random.default_rng(seed)
        tables = [steps_of(simulate_subjects(fit.likelihood, fit.draw(rng), rng, chosen)) for _ in range(runs)]
        apart = [steps.assign(subject=steps["subject"] + f" in run {run}") for run, steps in enumerate(tables)]
        sources[fit.label] = pd.concat(apart, ignore_index=True)

    world = world_of(data.env)
    kinds = {"The task's signature": world.task.signature} if world.has_task else {}
    kinds |= general_measures(data, sources[PEOPLE])
    found = {}
    for title, curves_of in kinds.items():
        try:
            found[title] = pd.concat([averaged(name, steps, curves_of(steps)) for name, steps in sources.items()])
        except KeyError:  # the task's own needs a feature that the trials lack
            continue
    return {title: table for title, table in found.items() if len(table)}
