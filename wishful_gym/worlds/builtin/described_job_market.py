"""Many small job markets with their odds on show, which tell optimism from foresight where one market cannot."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wishful_gym.compiled import Stream
from wishful_gym.core import checks
from wishful_gym.core.checks import MAX_STEPS, Floats
from wishful_gym.core.fields import constant, feature, parameter, table
from wishful_gym.mdp.model import MDP
from wishful_gym.worlds.builtin.changing_job_market import ORACLE_CHANCES, drawn_from
from wishful_gym.worlds.builtin.job_market import (
    CAREER,
    KEEP,
    PAY,
    career_screen,
    career_timeline,
    job_markets,
    quitting,
    tilt_odds,
)
from wishful_gym.worlds.pictures import Curves, Past, Timeline
from wishful_gym.worlds.screens import Screen, letter, points
from wishful_gym.worlds.task import Task

if TYPE_CHECKING:
    import pandas as pd


class DescribedJobMarket(Task):
    """A new job market in every episode, with its salaries and its odds on show. There is nothing to learn.

    ## Observation
    `Box`: the job, one-hot and from the lowest-paid up; then the features `salaries`, `odds`, `salary` and
    `years_left`. Salaries are exponential draws over the top one. The odds are one Dirichlet(1) draw.

    ## Actions and reward
    0 keeps the job and pays its salary. 1 quits, pays half, and draws next year's job by the odds.

    ## Episode end
    Terminated after `years`.

    ## Arguments
    - `jobs`: how many there are, unless `salaries` or `odds` says.
    - `years`: the length of a career.
    - `salaries`, `odds`: fix these in every episode. Salaries are positive and rise, and are divided by the top one.
    - `start`: the number of the first job. By default it is drawn evenly from all but the best.
    - `tilt`: draws follow odds x salary ** tilt, though the odds on show stay the same. Above 0, wishes come true.
    """

    jobs: int = parameter(5, 2, 1000, whole=True)
    years: int = parameter(12, 1, MAX_STEPS, whole=True)
    salaries: Sequence[float] | None = None
    odds: Sequence[float] | None = None
    start: int | None = parameter(None, 0, whole=True)
    tilt: float = parameter(0.0, -100, 100)

    actions, action_names, reward_range = 2, ("keep", "quit"), (0, 1)
    step_name, standard_models = "year", ("JobSeeker",)

    fixed_salaries: Floats = constant()
    fixed_odds: Floats = constant()
    first_jobs: Floats = constant()
    shown_salaries: Floats = feature("states", low=0, high=1, name="salaries")
    shown_odds: Floats = feature("states", low=0, high=1, name="odds")
    salary: Floats = feature(low=0, high=1)
    years_left: Floats = feature(low=0, high="years")
    true_odds: Floats = table("states")

    def prepare(self) -> None:
        salaries = checks.floats("salaries", () if self.salaries is None else self.salaries)
        odds = checks.floats("odds", () if self.odds is None else self.odds)
        self.states, self.steps = checks.whole("jobs", salaries.size or odds.size or self.jobs, 2, 1000), self.years
        if {salaries.shape, odds.shape} - {(0,), (self.states,)}:
            raise ValueError(f"salaries and odds must each list one number for each of the {self.states} jobs")
        if (salaries <= 0).any() or (np.diff(salaries) < 0).any():
            raise ValueError(f"salaries must be positive and rise, not {self.salaries!r}")
        self.fixed_salaries = salaries / salaries.max(initial=0)
        self.fixed_odds = checks.distributions(odds, lambda: "odds") if odds.size else odds
        best = self.states - 1
        starts = range(best) if self.start is None else [checks.whole("start", self.start, 0, best)]
        self.first_jobs = np.isin(range(self.states), starts) / len(starts)
        self.state_names = [f"job {job}" for job in range(self.states)]

    def begin(self, rng: Stream) -> int:
        salaries, odds, total = self.shown_salaries, self.shown_odds, 0.0
        for job in range(self.states):
            salaries[job] = self.fixed_salaries[job] if len(self.fixed_salaries) else exponential(rng)
            odds[job] = self.fixed_odds[job] if len(self.fixed_odds) else exponential(rng)
            total += odds[job]
        salaries.sort()
        top = salaries[-1]
        for job in range(self.states):
            salaries[job], odds[job] = salaries[job] / top, odds[job] / total
        tilt_odds(odds, salaries, self.tilt, self.true_odds)
        first = drawn_from(self.first_jobs, rng.random())
        self.salary[0], self.years_left[0] = salaries[first], self.years
        return first

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        drawn = drawn_from(self.true_odds, rng.random())
        next_job = state if action == KEEP else drawn
        self.salary[0] = self.shown_salaries[next_job]
        self.years_left[0] -= 1
        return next_job, PAY[action] * self.shown_salaries[state], self.years_left[0] == 0

    def as_mdp(self) -> MDP | None:
        is_fixed = len(self.fixed_salaries) and len(self.fixed_odds)
        return self.markets(np.ones((1, 2 * self.states)))[0] if is_fixed else None

    def oracle_reward(self) -> float:
        """Nothing is hidden, so this is the optimum, over 65,536 quasi-random markets of five jobs or fewer of more."""
        from scipy.stats import qmc

        from wishful_gym.mdp.induction import solve

        uniforms = qmc.Sobol(2 * self.states, rng=0).random_base2(
            int(math.log2(ORACLE_CHANCES / max(5, self.states) ** 2))
        )
        return float(np.mean(solve(self.markets(1e-300 - np.log1p(-uniforms))).start_value)) / self.years

    def markets(self, exponentials: Floats) -> MDP:
        """Return the batch of markets, with their true odds, that comes of two exponential draws for each job."""
        salaries, odds = np.split(exponentials, 2, axis=1)
        salaries[:] = self.fixed_salaries if len(self.fixed_salaries) else np.sort(salaries)
        salaries /= salaries[:, -1:]
        odds = (self.fixed_odds if len(self.fixed_odds) else odds) * salaries**self.tilt
        matrices = np.repeat((odds / odds.sum(axis=1, keepdims=True))[:, None], self.states, axis=1)
        return job_markets(salaries, matrices, self.state_names, self.years, self.first_jobs, "top_salary", 0.0)

    def signature(self, steps: "pd.DataFrame") -> Curves:
        return quitting(self, steps)

    def draw(self, past: Past) -> Timeline:
        heading = f"Year {past.length} of {self.steps}   Return {past.total:.3g}"
        jobs = list(map("pays {:.2f}, odds {:.0%}".format, self.shown_salaries, self.shown_odds))
        rule = "Quitting pays half of this year's salary, and draws your next job by the odds."
        return replace(career_timeline(self, past, heading, jobs), captions=[rule])

    def instructions(self) -> str:
        return CAREER + " You are shown the chance of each job, which is the same whichever one you leave."

    def screen(self, past: Past) -> Screen:
        """The top salary is 100 points."""
        jobs = [(f"job {letter(job)}", round(100 * pay, 1)) for job, pay in enumerate(self.shown_salaries.tolist())]
        return career_screen(
            self, past, jobs, [None, self.shown_odds], points, f"Total: {points(round(100 * past.total, 1))}"
        )


def exponential(rng: Stream) -> float:
    return max(-math.log(1 - rng.random()), 1e-300)
