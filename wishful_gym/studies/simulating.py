"""Agents take a study, each with parameters of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from wishful_gym.agents import Agent, Learner, UniformRandom
from wishful_gym.catalog.agents import AgentCall
from wishful_gym.catalog.loading import one_call
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.core.flags import naming_keywords
from wishful_gym.fitting.checking.simulating import simulate_subjects
from wishful_gym.fitting.estimates import Drawn
from wishful_gym.fitting.likelihood.learners import needs_no_prepare
from wishful_gym.fitting.likelihood.models import Free, Model, models_for, parse_agents
from wishful_gym.fitting.likelihood.stepwise import Likelihood, learns, rows_alike
from wishful_gym.simulation.compiling import compiled_loop_for
from wishful_gym.simulation.result import EPISODE
from wishful_gym.simulation.sampled import simulate
from wishful_gym.studies.people import Covariates, Planted, Planting, Population, freed_by, sample_of
from wishful_gym.trials.trials import Trials
from wishful_gym.worlds.steps import STEP, flattened

if TYPE_CHECKING:
    from wishful_gym.studies.study import Study

Part = tuple[np.ndarray, Floats, Ints, Ints]  # steps, what they showed, and the person and the block of each


@one_call()
@naming_keywords()
def simulate_study(
    study: "Study",
    agent: Any,
    participants: int,
    seed: int,
    population: Population = None,
    planted: Planted | None = None,
    covariates: Covariates | None = None,
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
) -> Trials:
    rng, planting = np.random.default_rng(checks.whole("seed", seed)), Planting(study, planted or {}, covariates or {})
    check_size(study, checks.whole("participants", participants, 1))
    call = AgentCall("", type(agent), agent.parameters()) if isinstance(agent, Agent) else parse_agents([agent])[0]
    named = freed_by(population, free, call.kind)
    if isinstance(agent, Agent):  # whose keywords are all set
        call = call._replace(keywords={name: it for name, it in call.keywords.items() if name not in named})
    own = {name: value for name, value in call.keywords.items() if name in named or name not in planting.formulas}
    (model,) = models_in(study, [call._replace(keywords=own)], fixed or {}, named, planting.formulas)
    values_of = {name: it.default for name, it in model.declared.items()} | call.keywords
    defaults = {name: values_of.get(name) for name in model.effects if name not in named}
    model = replace(model, free={name: span for name, span in model.free.items() if name in named | model.effects})
    sample = sample_of(model, population)
    for name, default in defaults.items():
        sample[:, list(model.free).index(name)] = checks.number(f"the agent's own {name}", default)
    values, people = planting.draw(model, sample, participants, rng)
    return take(study, model, values, rng, people, len(planting.groups))


def check_size(study: "Study", people: int) -> None:
    steps = sum(it.episodes * (world.layout.steps or 0) for it, world in zip(study.blocks, study.worlds, strict=True))
    size = people * steps * (600 + 40 * study.worlds[0].layout.shown_count)
    checks.fits_in_memory(f"{steps:,} choices of {people:,} participants", size)


def models_in(
    study: "Study", agents: Sequence[AgentCall], fixed: Mapping[str, Any], free: Free, effects: dict[str, Any]
) -> list[Model]:
    """Return the models, with ranges that suit the rewards which random play meets in the study."""
    parts = []
    for number, world in enumerate(study.worlds):
        result = simulate(UniformRandom(world), world, runs=1, seed=number, record=True)
        steps, shown, person = flattened(result._kept_steps(), result.lengths, world.layout)
        parts.append((steps, shown, person, person + number))
    data = study.trials(*map(np.concatenate, zip(*parts, strict=True)))
    return models_for(list(agents), fixed, free, data, [effects] * len(agents))


def take(
    study: "Study",
    model: Model,
    values: Floats,
    rng: np.random.Generator,
    people: pd.DataFrame | None = None,
    groups: int = 1,
) -> Trials:
    """Return the trials of people with these values, shape (people, blocks, parameters), and these covariates.

    One person from each of the `groups` has the same turn in the counterbalancing.
    """
    places = np.argsort([study.order_for(person // groups, rng) for person in range(len(values))], axis=1)
    parts = _compiled(study, model, values, rng) or [_stepped(study, model, values, rng)]
    steps, shown, person, block = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort([places[person, block], person])
    data = study.trials(steps[order], shown[order], person[order], block[order])
    if people is None:
        return data
    return replace(data, covariates=data.covariates.join(people.iloc[person[order]].reset_index(drop=True)))


def _compiled(study: "Study", model: Model, values: Floats, rng: np.random.Generator) -> list[Part] | None:
    """Return everyone's steps, if the compiled loop can give each run its own real parameters."""
    is_whole = np.array([span.whole for span in model.free.values()], bool)
    real, parts = [name for name, span in model.free.items() if not span.whole], []
    for number, (block, world) in enumerate(zip(study.blocks, study.worlds, strict=True)):
        # Each set of whole numbers needs its own learner. The zeros keep the key from being empty.
        for people in rows_alike(np.column_stack([np.zeros(len(values)), values[:, number, is_whole]])).values():
            learner = model.build(study.envs[block.world], model.named(values[people[0], number]))
            if not isinstance(learner, Learner) or (block.carry_on and learns(learner)):
                return None
            key = rng.integers(2**63, dtype=np.uint64)
            loop = needs_no_prepare(learner, real) and compiled_loop_for(learner, world, key, block.episodes)
            if not loop:
                return None
            summaries = np.empty((len(people), block.episodes), EPISODE)
            each = dict(zip(real, values[people, number][:, ~is_whole].T, strict=True))
            steps, shown, run = flattened(
                loop.run(key, summaries, True, each=each)[0], summaries["length"], world.layout
            )
            parts.append((steps, shown, people[run], np.full(len(run), number)))
    return parts


def _stepped(study: "Study", model: Model, values: Floats, rng: np.random.Generator) -> Part:
    """Return everyone's steps by posterior prediction, from trials that hold nothing but the study's design."""
    lengths = [world.layout.steps or 0 for world in study.worlds]
    counts = [length * block.episodes for length, block in zip(lengths, study.blocks, strict=True)]
    blocks, steps = np.repeat(range(len(counts)), counts), np.zeros(sum(counts), STEP)
    within = np.concatenate([np.arange(count) for count in counts])
    steps["t"], steps["starts_block"] = within % np.take(lengths, blocks), within == 0
    steps["ends_episode"] = steps["terminated"] = np.roll(steps["t"], -1) == 0
    steps["is_scored"] = steps["teaches"] = True
    empty = Likelihood(
        model,
        study.trials(
            steps, np.ones((len(steps), study.worlds[0].layout.shown_count)), np.zeros(len(steps), int), blocks
        ),
    )
    parts = []
    for person, own in enumerate(values):
        named = list(map(model.named, own))
        data = simulate_subjects(empty, Drawn([{}], dict(enumerate(named[block] for block in blocks))), rng)
        played = np.asarray(data.covariates["study_block"]) - 1
        parts.append((data.steps, data.shown, np.full(len(played), person), played))
    steps, shown, people, blocks = map(np.concatenate, zip(*parts, strict=True))
    return steps, shown, people, blocks
