"""Every agent in every task of the suite, as the cells of a sweep."""

import functools
import math
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import pandas as pd

from wishful_gym import zoo
from wishful_gym.benchmarking.protocol import score_cell
from wishful_gym.benchmarking.result import Benchmark, Policies
from wishful_gym.benchmarking.suite import FOR_NETWORKS, SEEDS, STEPS, SUITE, VERSION
from wishful_gym.catalog.agents import agent_name, is_algorithm, is_training_function
from wishful_gym.catalog.loading import package_of
from wishful_gym.core import checks
from wishful_gym.core.flags import naming_keywords
from wishful_gym.core.storage import PathLike
from wishful_gym.output.messages import Progress, now_and_then, say
from wishful_gym.sweeps import spec as specs
from wishful_gym.sweeps.cells import Cell, Outcome, Score, Setting, titles
from wishful_gym.sweeps.grid import Grid
from wishful_gym.sweeps.store import Store
from wishful_gym.sweeps.sweep import SweepError, running
from wishful_gym.sweeps.workers import executor_for
from wishful_gym.zoo import ALGORITHMS

QUICK_STEPS, QUICK_SEEDS = 100_000, 2
MOST_STEPS = 10**10


@naming_keywords()
def benchmark(
    agents: Any,
    *,
    tasks: str | Sequence[str] | None = None,
    steps: int | None = None,
    seeds: int | None = None,
    seed: int = 0,
    quick: bool = False,
    out: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    reuse: bool = False,
    fresh: bool = False,
    progress: Progress | None = None,
) -> Benchmark:
    """Train and score agents in the suite, and record them for their profile. A failure is named, and the rest kept.

    Args:
        agents: whatever a sweep takes, such as "ppo", "UCB", a class, or a function `train(make_envs, steps, seed)`.
        tasks: some of the suite's, by name. By default all ten.
        steps: each training's budget. By default a million.
        seeds: how many trainings each agent gets in each task, counting from `seed`. By default five.
        quick: make those defaults 100,000 and two, for a look in a minute.
        out: a folder for the tables, a report, TensorBoard logs and models. The same call resumes from what is there.
        workers: how many processes to train in. A script that uses them needs `if __name__ == "__main__":`.
        executor: any other place to train, such as a Dask cluster.
        reuse, fresh: as in `sweep`.
        progress: is called with the fraction done. By default a long run prints a line now and then.
    """
    if workers is not None and executor:
        raise ValueError("give workers or an executor, not both")
    usual_steps, usual_seeds = (QUICK_STEPS, QUICK_SEEDS) if checks.flag("quick", quick) else (STEPS, SEEDS)
    steps = checks.whole("steps", usual_steps if steps is None else steps, 1, MOST_STEPS)
    grid = SuiteGrid(agents, tasks, steps, usual_seeds if seeds is None else seeds, seed)
    pool = nullcontext(executor) if workers is None else executor_for(checks.whole("workers", workers, 1, 256), None)
    progress = progress or now_and_then("Benchmarking")
    with pool as executor, running(grid, "benchmark", out, executor, reuse, fresh, progress) as (outcomes, store):
        result = _collected(outcomes, steps, store)
        if store and result.scores["score"].notna().any():
            from wishful_gym.benchmarking.report import write_report

            write_report(result, store.folder)
    if result.scores["score"].isna().all():
        if result.failures:
            raise SweepError(result.failures, result.scores) from next(iter(result.failures.values()))
        raise ValueError(f"no agent can play any of these tasks: {result.scores['note'][0]}")
    return result


class SuiteGrid(Grid):
    """Each agent has a cell for each seed, and networks see the suite's worlds in a form of their own."""

    def __init__(self, agents: Any, tasks: str | Sequence[str] | None, steps: int, seeds: int, seed: int) -> None:
        asked = [tasks] if isinstance(tasks, str) else SUITE if tasks is None else tasks
        names = {checks.one_of("task", name, SUITE) for name in asked}
        if not names:
            raise ValueError("give at least one task")
        worlds = [specs.as_entry("id", task.world) | {"label": name} for name, task in SUITE.items() if name in names]
        super().__init__(specs.parse({"worlds": worlds, "agents": agents, "seeds": seeds, "seed": seed}))
        self.steps, self.cell_count = steps, len(self.worlds) * len(self.agents) * self.spec.seeds
        checks.fits_in_memory(f"the recordings of {self.cell_count:,} cells", self.cell_count * 200_000)
        labels = _labels(self.agents)
        self.agents = [replace(it, label=labels[it], keywords=_keywords(it, steps)) for it in self.agents]
        self._pairs = [
            (it, replace(it, keywords=it.keywords | FOR_NETWORKS, identity=f"{it.identity} for networks"))
            for it in self.worlds
        ]
        self.worlds = [world for pair in self._pairs for world in pair]

    def cells(self, is_logged: bool = False) -> Iterator[Cell]:
        first, numeric = self.spec.seed, self._numeric_hparams() if is_logged else frozenset()
        for plain, for_networks in self._pairs:
            for agent in self.agents:
                for seed in range(first, first + self.spec.seeds):
                    yield Cell(
                        world=for_networks if agent.is_trained else plain,
                        agent=agent,
                        seed=seed,
                        method=f"suite {VERSION} with {self.steps} steps",
                        title=f"{agent.label} seed={seed} in {plain.label}",
                        numeric_hparams=numeric,
                        protocol=functools.partial(score_cell, self.steps),
                    )

    def as_stored(self) -> dict[str, object]:
        spec, tasks = super().as_stored(), [world.label for world, _ in self._pairs]
        return {"suite": VERSION, "tasks": tasks, "steps": self.steps} | {
            it: spec[it] for it in ("agents", "seeds", "seed")
        }


def _labels(agents: list[Setting]) -> dict[Setting, str]:
    """Name each agent with the keywords that it was given, since a score must never pass for that of the defaults."""
    labels = {}
    for agent, title in titles(agents).items():
        is_labelled = agent.label != agent_name(agent.kind)
        name = agent.name if is_training_function(agent.kind) and isinstance(agent.name, str) else agent.label
        keywords = ", ".join(f"{key}={value}" for key, value in agent.columns.items())
        labels[agent] = title if is_labelled else f"{name}({keywords})".removesuffix("()")
        if list(labels.values()).count(labels[agent]) > 1:
            raise ValueError(
                f"two agents are called {labels[agent]}: give one a label, as in {{'name': ..., 'label': ...}}"
            )
    return labels


def _keywords(agent: Setting, steps: int) -> dict[str, Any]:
    """Return the user's keywords, over the one configuration that the zoo has for all tasks."""
    if "total_timesteps" in agent.keywords:
        raise ValueError("every agent has the same budget: give steps, and not total_timesteps")
    keywords = agent.keywords
    if is_algorithm(agent.kind):
        is_tuned = keywords.get("tuned", True) and package_of(agent.kind) in ("sb3_contrib", *ALGORITHMS)
        keywords = (zoo.suite_settings(agent_name(agent.kind)) if is_tuned else {}) | keywords | {"tuned": False}
    return keywords | {"total_timesteps": steps} if agent.is_trained else keywords


def _collected(outcomes: Iterable[tuple[Cell, Outcome]], steps: int, store: Store | None) -> Benchmark:
    rows: list[list[Any]] = []
    policies, failures, recordings = Policies(), {}, defaultdict(list)
    for cell, outcome in outcomes:
        agent, task, _ = key = cell.agent.label, cell.world.label, cell.seed
        if not isinstance(outcome, Score):
            note = f"it failed with {type(outcome).__name__}: {outcome}"
            if not any(row[-1] == note for row in rows):  # where it happened, once
                say("".join(traceback.format_exception(outcome)))
            say(f"FAILED: {cell}: {type(outcome).__name__}: {outcome}")
            failures[str(cell)], outcome = outcome, Score({}, {"note": note})
        if outcome.policy is not None:
            policies.held[key] = outcome.policy
        if store and store.model_folder(cell).exists():
            policies.folders[key] = store.model_folder(cell)
        if "recorded" in outcome.facts:
            recordings[agent, task].append(outcome.facts["recorded"])
        mean, facts = outcome.samples.get("return", [math.nan])[0], outcome.facts
        terms = steps, facts.get("given_model", False), VERSION, facts.get("note", "")
        rows.append([*key, mean, SUITE[task].score(mean), *terms])
    columns = ["agent", "task", "seed", "return", "score", "steps", "given_model", "suite", "note"]
    return Benchmark(pd.DataFrame(rows, columns=columns), policies, failures, dict(recordings))
