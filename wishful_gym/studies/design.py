"""Choosing the blocks whose choices say most about people's parameters, greedily and by nested Monte Carlo."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

from wishful_gym.catalog.loading import one_call
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.core.flags import naming_keywords
from wishful_gym.core.storage import PathLike
from wishful_gym.fitting.bayes.posterior import values_at
from wishful_gym.fitting.likelihood.models import Free, Model, parse_agents
from wishful_gym.fitting.likelihood.resolving import likelihood_of
from wishful_gym.fitting.likelihood.stepwise import first_alike, learns
from wishful_gym.output.messages import Progress, now_and_then, say
from wishful_gym.output.tables import interval_columns, value_text
from wishful_gym.simulation.result import Estimate
from wishful_gym.studies.people import Population, freed_by, sample_of
from wishful_gym.studies.simulating import check_size, models_in, take
from wishful_gym.studies.study import Study
from wishful_gym.studies.two_stage import first_stage
from wishful_gym.trials.io import spelling
from wishful_gym.trials.trials import Trials

PEOPLE, PARTICLES = 256, 1024  # those who are simulated, and the values among which each one's posterior is spread
LEAST_PARTICLES = 16  # that a posterior must rest on
RANDOM_STUDIES, PEOPLE_IN_EACH = 16, 12  # for the spread that is reported


@one_call()
@naming_keywords()
def design(
    candidates: Study | PathLike | Iterable[Any],
    agent: str | type,
    *,
    blocks: int | Mapping[str, int],
    about: str | Sequence[str] | None = None,
    population: Population = None,
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
    seed: int = 0,
    progress: Progress | None = None,
    show: Callable[[str], object] = say,
) -> Study:
    """Return the study of those candidates whose choices are expected to say most about an agent's parameters.

    Args:
        candidates: worlds, or blocks as `Study` takes them, or a study or its file. None is picked twice.
        blocks: how many to pick for each level of the labels, or a dict such as {"short": 30, "long": 6}.
        about: the parameters that matter. By default, all the free ones.
        population: {name: (mean, sd)} or {name: [values]}, or a `Fit`. Other parameters span their usual values.
        fixed, free: as in `fit`.
        show: what is given the study's `spread` as text. By default it is printed.
    """
    candidates = Study.load(candidates) if isinstance(candidates, str | os.PathLike) else candidates
    pool = candidates if isinstance(candidates, Study) else Study(blocks=list(candidates), order="counterbalanced")
    if any(block.carry_on for block in pool.blocks):
        raise ValueError("a candidate cannot carry on, since the block before it is not known")
    names = np.array([block.level for block in pool.blocks])
    levels = {level: np.flatnonzero(names == level) for level in dict.fromkeys(names.tolist())}
    counts = (
        {spelling.label(key): it for key, it in blocks.items()}
        if isinstance(blocks, Mapping)
        else dict.fromkeys(levels, blocks)
    )
    if counts.keys() != levels.keys():
        raise ValueError(f"blocks must give a number for each of the levels {list(levels)}, not for {list(counts)}")
    for level, own in levels.items():
        checks.whole(f"the number of blocks to pick from {len(own):,} candidates", counts[level], 1, len(own))
        checks.fits_in_memory(f"a search among {len(own):,} candidates", 4 * len(own) * PEOPLE * PARTICLES)
    for number in range(len(pool.blocks)):
        check_size(pool.only([number]), PEOPLE)

    (call,), about = parse_agents([agent]), [about] if isinstance(about, str) else about
    (model,) = models_in(
        pool, [call], fixed or {}, dict.fromkeys(about or ()) | freed_by(population, free, call.kind), {}
    )
    if not (about := [checks.one_of("free parameter", name, model.free) for name in about or model.free]):
        raise ValueError(f"{model.label} has no free parameter to learn about")
    sample, rng = sample_of(model, population), np.random.default_rng(checks.whole("seed", seed))
    ranks = stats.rankdata(sample[:PARTICLES, [list(model.free).index(name) for name in about]], axis=0) / PARTICLES
    progress, picked, rows, done = progress or now_and_then("Designing"), [], [], 0
    for level, own in levels.items():
        likelihoods = []
        for number in own.tolist():
            likelihoods.append(_likelihoods(pool.only([number]), model, sample[:PARTICLES], rng))
            progress((done := done + 1) / len(pool.blocks) * 0.99)
        best = own[_pick(likelihoods, ranks, counts[level])]
        at_random = [rng.choice(own, counts[level], replace=False) for _ in range(RANDOM_STUDIES)]
        picked += best.tolist()
        rows.append(_spread(pool, model, sample, best, at_random, rng).loc[about].reset_index().assign(level=level))
    progress(1.0)
    study, table = pool.only(picked), pd.concat(rows, ignore_index=True).set_index("level").reset_index()
    vars(study)["spread"] = table = table if len(levels) > 1 else table.drop(columns="level")
    show("The expected posterior sd, with 95% intervals:\n" + table.to_string(index=False, float_format=value_text))
    return study


def _likelihoods(block: Study, model: Model, particles: Floats, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Let the first particles play. Return each distinct outcome's likelihood at all particles, and whose it was."""
    data = take(block, model, particles[:PEOPLE, None], rng)
    if learns(model.build(data.env, model.middle)):
        parts, counts = data, sparse.eye_array(PEOPLE)
    else:
        parts, counts = _distinct_choices(data)
    subjects = np.tile(np.arange(len(parts.by_subject)), len(particles))
    losses = likelihood_of(model, parts).losses(np.repeat(particles, len(parts.by_subject), axis=0), subjects)
    logs: Any = -(counts @ losses.reshape(len(particles), -1).T)
    firsts, outcome = np.unique(first_alike(row.tobytes() for row in logs), return_inverse=True)
    return special.softmax(logs[firsts], axis=1).astype(np.float32), outcome


def _distinct_choices(data: Trials) -> tuple[Trials, Any]:
    """For an agent that does not learn, return each kind of choice as a subject, and how often each person made it."""
    steps, features = data.steps, data.shown[:, : data.worlds[0].layout.feature_count]
    kinds = np.column_stack([steps["t"], steps["state"], steps["action"], features])
    firsts, kind = np.unique(first_alike(row.tobytes() for row in kinds), return_inverse=True)
    steps["starts_block"] = True
    by_kind = {str(first): steps[first : first + 1] for first in firsts}
    return replace(data, by_subject=by_kind), sparse.csr_array((np.ones(len(steps)), (data.entries, kind)))


def _pick(likelihoods: list[tuple[Floats, Ints]], targets: Floats, count: int) -> list[int]:
    """Add, one by one, the candidate that leaves the least product of the targets' mean posterior variances."""
    powers = np.column_stack([np.ones(len(targets)), targets, targets**2]).astype(np.float32)
    logs, picked = np.zeros((PEOPLE, len(targets))), list[int]()

    def cost(number: int) -> float:
        table, outcome = likelihoods[number]
        sums = ((weights * table[outcome]) @ powers).astype(float)
        means, squares = np.split(sums[:, 1:] / sums[:, :1].clip(1e-37), 2, axis=1)
        return float(np.log((squares - means**2).clip(1e-9).mean(axis=0)).sum())

    for _ in range(count):
        # A posterior that rests on a few particles no longer shows where it is wide, so it is tempered.
        while np.median(1 / np.square(weights := special.softmax(logs, axis=1)).sum(axis=1)) < LEAST_PARTICLES:
            logs *= 0.9
        weights = np.where(weights > 1e-15, weights, 0).astype(np.float32)  # since tiny numbers multiply slowly
        picked.append(min((number for number in range(len(likelihoods)) if number not in picked), key=cost))
        table, outcome = likelihoods[picked[-1]]
        logs += np.log(table[outcome].clip(1e-37))
    return picked


@dataclass(frozen=True, kw_only=True)
class ByQuantile(Model):
    """A model whose positions are quantiles of a population, which a standard normal x therefore follows."""

    positions: Floats

    def values_at(self, positions: Floats) -> Floats:
        places = (positions * (len(self.positions) - 1)).round().astype(int)
        return Model.values_at(self.for_population(), np.take_along_axis(self.positions, places, axis=0))


def _spread(
    pool: Study, model: Model, sample: Floats, best: Any, at_random: list[Ints], rng: np.random.Generator
) -> pd.DataFrame:
    """Return the mean posterior sds of new people, who had no part in the picking."""
    positions = model.for_population().positions_of(dict(zip(model.free, sample.T, strict=True)), 0 * sample)
    model = ByQuantile(
        **{it.name: getattr(model, it.name) for it in fields(model)}, positions=np.sort(positions, axis=0)
    )

    def sds(numbers: Any, people: int) -> Floats:
        drawn = model.values_at(rng.random((people, len(model.free))))
        values = np.repeat(drawn[:, None], len(numbers), axis=1)
        found = first_stage(model, take(pool.only(numbers), model, values, rng), rng, fits=False)
        points, weights = values_at(model, found.x), found.weights[..., None]
        gaps = points - (weights * points).sum(axis=1, keepdims=True)
        return np.asarray(np.sqrt((weights * gaps**2).sum(axis=1)))

    samples = {
        "picked": sds(best, RANDOM_STUDIES * PEOPLE_IN_EACH),
        "random": np.array([sds(numbers, PEOPLE_IN_EACH).mean(axis=0) for numbers in at_random]),
    }
    table = pd.DataFrame({"prior": sample.std(axis=0)}, pd.Index(list(model.free), name="parameter"))
    for title, found in samples.items():
        columns = [interval_columns(title, it.mean, *it.interval) for it in map(Estimate.of, found.T)]
        table = table.join(pd.DataFrame(columns, table.index))
    return table
