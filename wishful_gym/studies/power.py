"""How many people a study needs.

The first stage of the test is run once for each pool of simulated people, and the second for many studies that are
drawn from it without replacement. The pools are independent, so their differences hold all the error of simulating.
"""

import functools
import hashlib
import pickle
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from wishful_gym import compiled
from wishful_gym.catalog.loading import one_call
from wishful_gym.core import checks, storage
from wishful_gym.core.checks import Floats
from wishful_gym.core.flags import naming_keywords
from wishful_gym.fitting.estimating import spec_of
from wishful_gym.fitting.likelihood.models import Free, Model, parse_agents
from wishful_gym.output import folders, plots
from wishful_gym.output.messages import Progress, now_and_then
from wishful_gym.output.tables import interval_columns, write_csv, write_page
from wishful_gym.studies.people import Covariates, Planted, Planting, Population, freed_by, sample_of
from wishful_gym.studies.simulating import check_size, models_in, take
from wishful_gym.studies.study import Study
from wishful_gym.studies.two_stage import first_stage, second_stage
from wishful_gym.sweeps.workers import executor_for, pickled

POOLS, DRAWN = 20, 500  # and the studies of each size that are drawn from each
KIND = "pool of a power analysis"
Task = tuple[int, int | None]  # the number of a pool, and of the effect whose mean is 0 in it


@dataclass(frozen=True)
class Job:
    study: Study
    model: Model
    truth: Model
    sample: Floats
    planting: Planting
    sizes: list[int]
    pool_size: int
    alpha: float
    seed: int

    def shares(self, pool: int, without: int | None) -> Floats:
        """Return the share of studies that find each effect, shape (sizes, effects)."""
        rng, groups = np.random.default_rng([self.seed, pool]), len(self.planting.groups)
        values, people = self.planting.draw(self.truth, self.sample, self.pool_size, rng, without)
        data = take(self.study, self.truth, values, rng, people, groups)
        self.model.check_defaults(data)
        found = first_stage(self.model, self.planting.as_read(data), rng)
        scores, information = found.contributions()
        shares = np.empty((len(self.sizes), len(self.planting.effects)))
        for row, size in zip(shares, self.sizes, strict=True):
            # Neighbours are drawn together, so that the groups are of equal size.
            firsts = groups * rng.random((DRAWN, self.pool_size // groups)).argsort(axis=1)
            drawn = (firsts[..., None] + np.arange(groups)).reshape(DRAWN, -1)[:, :size]
            steps, covariances = map(
                np.array, zip(*(second_stage(scores[it], information[it]) for it in drawn), strict=True)
            )
            for number, effect in enumerate(self.planting.effects):
                contrast = effect.contrast(found.design)
                t = steps @ contrast / np.sqrt(covariances @ contrast @ contrast)
                critical = stats.t.isf(self.alpha / 2, size - found.degrees_lost(contrast))
                sign = 0 if number == without else np.sign(effect.mean)
                row[number] = np.mean((sign * t if sign else np.abs(t)) > critical)
        return shares


@one_call()
@naming_keywords()
def power(
    study: Study | storage.PathLike,
    agent: str | type,
    *,
    planted: Planted,
    participants: int | Sequence[int],
    population: Population = None,
    covariates: Covariates | None = None,
    truth: str | type | None = None,
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
    alpha: float = 0.05,
    studies: int = 100,
    seed: int = 0,
    out: storage.PathLike | None = None,
    workers: int | None = None,
    executor: futures.Executor | None = None,
    reuse: bool = False,
    fresh: bool = False,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Return how often `two_stage_test` finds each planted effect, and how often it does when that has the mean 0.

    Args:
        planted: {parameter: {term: (mean, sd)}}, in the parameter's units. A term is "label=level", "group=level", or
            a covariate, whose effect is that of one sd.
        participants: the numbers of people to try.
        population: {name: (mean, sd)} or {name: [values]}, or a `Fit`. Other parameters span their usual values.
        covariates: {name: (mean, sd)} for numbers, and {name: [level, level]} for groups of equal size.
        truth: the agent to simulate, if that is not the one that is fitted.
        fixed, free: as in `fit`.
        alpha: the level of the two-sided test.
        studies: how many studies of the largest size the simulated people would fill. More narrow the intervals.
        out: a folder for the table, the curve and a report. The same call resumes from what is there.
        workers, executor: how many processes to work in, or where else to work.
        reuse, fresh: as in `sweep`.
    """
    study = study if isinstance(study, Study) else Study.load(study)
    planting, calls = Planting(study, planted, covariates or {}), parse_agents([agent]) + parse_agents([truth or agent])
    if not planting.effects:
        raise ValueError("plant an effect, as in {'bias': {'length=long': (0.2, 0.3)}}")
    least = 2 * len(planting.groups) + len(planting.effects) + 1
    sizes = sorted({checks.whole("participants", it, least, 10_000) for it in np.ravel(participants).tolist() or [0]})
    pool_size = -(-sizes[-1] * checks.whole("studies", studies, POOLS, 100_000) // (POOLS * len(planting.groups)))
    check_size(study, pool_size := pool_size * len(planting.groups))
    model, true = models_in(study, calls, fixed or {}, freed_by(population, free, calls[0].kind), planting.formulas)
    sample = sample_of(true, population)
    alpha, seed = checks.number("alpha", alpha, 1e-6, 0.5), checks.whole("seed", seed)
    job = Job(study, model, true, sample, planting, sizes, pool_size, alpha, seed)

    spreads = (
        {name: np.asarray(it) for name, it in population.items()} if isinstance(population, Mapping) else sample[:9]
    )
    spec: dict[str, object] = {"study": study.model_dump(), "agent": spec_of([model]), "truth": spec_of([true])}
    spec |= {"planted": planted, "population": spreads, "covariates": covariates, "participants": sizes}
    spec |= {"alpha": alpha, "studies": studies, "seed": seed}
    tasks = [(pool, without) for pool in range(POOLS) for without in (None, *range(len(planting.effects)))]
    progress, shares = progress or now_and_then("Simulating studies"), dict[Task, Floats]()
    with (
        folders.reserve(out, "power", spec, fresh) if out else nullcontext() as folder,
        executor_for(workers, None) as processes,
    ):
        paths = _paths(folder, job, spec, tasks, reuse, fresh) if folder else {}
        shares = {task: storage.read_archive(it, KIND)["shares"] for task, it in paths.items() if it.exists()}
        for task, found in _run(job, [task for task in tasks if task not in shares], executor or processes):
            shares[task] = found
            if folder:
                storage.write_archive(paths[task], KIND, {"shares": found})
            progress(len(shares) / len(tasks))
        table = _table(job, shares)
        if folder:
            folder.write(functools.partial(_write, table, job, population, covariates))
    return table


def _paths(
    folder: folders.Results, job: Job, spec: object, tasks: list[Task], reuse: bool, fresh: bool
) -> dict[Task, Path]:
    """Return where pools are kept. A user's code may change, so its pools are kept only until the run is finished."""
    kinds = [job.model.kind, job.truth.kind, *(type(world.task) for world in job.study.worlds)]
    is_ours = all(map(compiled.is_ours, kinds))
    place = folder.folder / ".pools" if is_ours else folder.unfinished
    if fresh and not reuse:
        shutil.rmtree(place, ignore_errors=True)
    stamp = hashlib.sha256(folders.to_json([spec, storage.source_digest()]).encode()).hexdigest()[:16]
    paths = {task: place / f"{stamp}-{task[0]}-{task[1]}.npz" for task in tasks}
    if not (is_ours or reuse) and any(path.exists() for path in paths.values()):
        raise ValueError(
            "an interrupted run left finished studies of your own code."
            " Pass --reuse if it has not changed since, or else --fresh"
        )
    return paths


def _run(job: Job, tasks: list[Task], executor: futures.Executor | None) -> Iterator[tuple[Task, Floats]]:
    if executor is None:
        yield from ((task, job.shares(*task)) for task in tasks)
        return
    sent = pickled(job)
    running = {executor.submit(_on_worker, sent, task): task for task in tasks}
    try:
        yield from ((running[future], future.result()) for future in futures.as_completed(running))
    finally:
        for future in running:
            future.cancel()


def _on_worker(sent: bytes, task: Task) -> Floats:
    job: Job = pickle.loads(sent)
    return job.shares(*task)


def _table(job: Job, shares: dict[Task, Floats]) -> pd.DataFrame:
    rows = []
    for number, effect in enumerate(job.planting.effects):
        for place, size in enumerate(job.sizes):
            row = {"parameter": effect.parameter, "term": effect.term, "participants": size}
            for name, without in (("power", None), ("false_positives", number)):
                own = np.array([shares[pool, without][place, number] for pool in range(POOLS)])
                row |= interval_columns(name, own.mean(), *_interval(own, POOLS * (job.pool_size // size)))
            rows.append(row)
    return pd.DataFrame(rows)


def _interval(shares: Floats, disjoint: int) -> tuple[float, float]:
    """Return Wilson's 95% interval, for as many independent studies as would have these pools' variance."""
    mean, variance, t = shares.mean(), shares.var(ddof=1) / POOLS, stats.t.isf(0.025, POOLS - 1)
    # The variance of a few pools is rough, so it may not claim more than four times the disjoint studies.
    count = np.clip(mean * (1 - mean) / variance, disjoint, 4 * disjoint) if variance else disjoint
    centre, half = mean + t**2 / (2 * count), t * np.sqrt(mean * (1 - mean) / count + t**2 / (4 * count**2))
    return max(0.0, (centre - half) / (1 + t**2 / count)), min(1.0, (centre + half) / (1 + t**2 / count))


def _write(table: pd.DataFrame, job: Job, population: Population, covariates: object, folder: Path) -> None:
    write_csv(table, folder / "power.csv")
    curve = plots.save(plots.power(table), folder / "power")
    guesses = {"population": population, "covariates": covariates, "people": POOLS * job.pool_size}
    write_page("power.html", folder / "report.html", title="Power", table=table, curve=curve, job=job, **guesses)
