"""A job market that is new in every episode, and whose chances must be learnt."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from wishful_gym.compiled import Stream
from wishful_gym.compiled.streams import from_logs, log_gamma_draw
from wishful_gym.core.checks import MAX_STEPS, Floats
from wishful_gym.core.fields import constant, feature, metric, option, parameter, table
from wishful_gym.mdp.model import MDP, Start
from wishful_gym.worlds.builtin.job_market import (
    CAREER,
    KEEP,
    PAY,
    career_screen,
    career_timeline,
    job_markets,
    job_names,
    quitting,
)
from wishful_gym.worlds.builtin.sampled_job_market import MEAN_SALARY, SALARY_DISTRIBUTIONS, sample_job_markets
from wishful_gym.worlds.pictures import Curves, Past, Timeline
from wishful_gym.worlds.screens import Screen, dollars, letter, points
from wishful_gym.worlds.task import Task

if TYPE_CHECKING:
    import pandas as pd

ORACLE_CHANCES = 2_500_000  # in the quit matrices of the markets over which the ceiling is averaged


class ChangingJobMarket(Task):
    """`SampledJobMarket-v0` with a new market in every episode. Salaries are seen, and the quit matrix is not.

    ## Observation
    `Box`: the job, one-hot and from the lowest-paid up; the feature `salaries`, in units of reward; and the year.

    ## Actions and reward
    As in `JobMarket-v0`. `info["top_salary"]` is the most that a year could pay.

    ## Episode end
    Terminated after `years`.

    ## Arguments
    - `alpha`: each row of the quit matrix is drawn from Dirichlet(alpha).
    - `salary_distribution`, `pareto_shape`, `sort_transitions`, `jobs`, `dead_ends`: as in `SampledJobMarket-v0`.
    - `years`, `start`, `reward_unit`, `layoff`: as in `JobMarket-v0`.
    """

    salary_distribution: str = option(*SALARY_DISTRIBUTIONS)
    pareto_shape: float = parameter(2.0, 1.000001, 1e6)
    alpha: float = parameter(0.1, 1e-100, 1e12)
    sort_transitions: bool = False
    jobs: int = parameter(5, 1, 1000, whole=True)
    years: int = parameter(40, 1, MAX_STEPS, whole=True)
    start: Start = "unemployed"
    reward_unit: str = option("top_salary", "dollars")
    layoff: float = parameter(0.0, 0, 1)
    dead_ends: float = parameter(0.0, -50, 50)

    actions, action_names, clocked = 2, ("keep", "quit"), True
    share_of, step_name, standard_models = "top_salary", "year", ("ModelLearner",)

    first_jobs: Floats = constant()
    ranks: Floats = constant()
    salaries: Floats = feature("states", low=0, high="highest_salary")
    quit_matrix: Floats = table("states", "states")
    top_salary: Floats = metric()

    def prepare(self) -> None:
        self.states, self.steps, self.state_names = self.jobs, self.years, job_names(self.jobs)
        self.first_jobs, self.ranks = self.known_rules().start, np.linspace(-1, 1, self.jobs)
        self.reward_range = (0, 1) if self.reward_unit == "top_salary" else None
        self.highest_salary = 1 if self.reward_range else math.inf

    def begin(self, rng: Stream) -> int:
        for job in range(self.jobs):
            self.salaries[job] = self.draw_salary(rng)
            self.draw_row(job, rng)
        self.salaries.sort()
        top = self.salaries[-1]
        for job in range(self.jobs if self.reward_unit == "top_salary" else 0):
            self.salaries[job] /= top
        return drawn_from(self.first_jobs, rng.random())

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        self.top_salary[0], chance = self.salaries[-1], rng.random()
        if action == KEEP:
            next_job = 0 if chance < self.layoff else state
        else:
            next_job = drawn_from(self.quit_matrix[state], chance)
        return next_job, PAY[action] * self.salaries[state], False

    def draw_salary(self, rng: Stream) -> float:
        tail = 1 - rng.random()
        if self.salary_distribution == "exponential":
            return float(-MEAN_SALARY * math.log(tail))
        if self.salary_distribution == "uniform":
            return float(2 * MEAN_SALARY * tail)
        return MEAN_SALARY * (1 - 1 / self.pareto_shape) * math.pow(tail, -1 / self.pareto_shape)

    def draw_row(self, job: int, rng: Stream) -> None:
        row = self.quit_matrix[job]
        for other in range(self.jobs):
            row[other] = -log_gamma_draw(rng, self.alpha)  # negated, so that sorting puts the likeliest first
        if self.sort_transitions:
            row.sort()
        for other in range(self.jobs):
            row[other] = -row[other] - self.dead_ends * self.ranks[job] * self.ranks[other]
        from_logs(row)

    def known_rules(self) -> MDP:
        """Its salaries are all 1, so its rewards are the shares of a salary that each action pays."""
        even = np.ones((1, self.jobs, self.jobs)) / self.jobs
        names = job_names(self.jobs)
        return job_markets(np.ones((1, self.jobs)), even, names, self.years, self.start, "dollars", self.layoff)[0]

    def oracle_reward(self) -> float:
        """That of a planner who knows each market, over 100,000 markets of five jobs, or fewer of more."""
        from wishful_gym.mdp.induction import solve

        keywords: dict[str, Any] = self._own_parameters()
        markets = sample_job_markets(ORACLE_CHANCES // max(5, self.jobs) ** 2, **keywords)
        return float(np.mean(solve(markets).start_value)) / self.years

    def signature(self, steps: "pd.DataFrame") -> Curves:
        return quitting(self, steps)

    def draw(self, past: Past) -> Timeline:
        heading = f"Year {past.length} of {self.steps}   Return {past.total:,.6g}"
        return career_timeline(self, past, heading, [f"{salary:,.6g}"[:9] for salary in self.salaries.round(3)])

    def instructions(self) -> str:
        layoffs = " Even a job that you keep may be lost." * bool(self.layoff)
        hidden = " The chances are hidden. They depend on the job that you leave, and are new in each career."
        return CAREER + hidden + layoffs

    def screen(self, past: Past) -> Screen:
        scale, in_words = (1, dollars) if self.reward_unit == "dollars" else (100, points)
        jobs = [(f"job {letter(job)}", round(scale * pay, 1)) for job, pay in enumerate(self.salaries.tolist())]
        return career_screen(
            self, past, jobs, [None, None], in_words, f"Total: {in_words(round(scale * past.total, 1))}"
        )


def drawn_from(probabilities: Floats, chance: float) -> int:
    index, passed = 0, probabilities[0]
    while passed <= chance and index < len(probabilities) - 1:
        index += 1
        passed += probabilities[index]
    return index
