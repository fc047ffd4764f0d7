"""The job market of Neumann, Rafferty & Griffiths (2014)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from wishful_gym.compiled.streams import from_logs
from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.mdp.model import MDP, Start, check_salaries
from wishful_gym.mdp.outcomes import Outcomes
from wishful_gym.worlds.pictures import Bead, Curves, Past, Timeline, in_blocks
from wishful_gym.worlds.screens import Option, Screen, dollars
from wishful_gym.worlds.table import TableTask
from wishful_gym.worlds.task import Task

if TYPE_CHECKING:
    import pandas as pd

KEEP, QUIT = 0, 1
PAY = np.array([1.0, 0.5])  # of a year's salary, for keeping and for quitting
JOBS = ("unemployed", "waiter", "police officer", "banker", "movie star")
SALARIES = (0, 30_000, 50_000, 150_000, 1_000_000)
CAREER = """You will live through a career, year by year. Try to earn as much as you can before it ends.

Each year you keep your job or quit it. If you keep it, you earn its full salary.

If you quit, you earn only half of that year's salary, and your next job is drawn at random."""

# Figure 1(a) of the paper: the chance of each next job (column) on quitting a job (row).
QUIT_MATRIX = (
    (0.135, 0.65, 0.2, 0.01, 0.005),
    (0.785, 0, 0.2, 0.01, 0.005),
    (0.335, 0.65, 0, 0.01, 0.005),
    (0.145, 0.65, 0.2, 0, 0.005),
    (0.14, 0.65, 0.2, 0.01, 0),
)
# Figures 1(b-d): what its biased agents take that matrix to be.
BELIEFS = {
    "optimistic": (
        (0.07, 0.6, 0.3, 0.02, 0.01),
        (0.67, 0, 0.3, 0.02, 0.01),
        (0.37, 0.6, 0, 0.02, 0.01),
        (0.09, 0.6, 0.3, 0, 0.01),
        (0.08, 0.6, 0.3, 0.02, 0),
    ),
    "highly_optimistic": (
        (0, 0.05, 0.05, 0.1, 0.8),
        (0, 0, 0.1, 0.1, 0.8),
        (0, 0.1, 0, 0.1, 0.8),
        (0, 0.15, 0.05, 0, 0.8),
        (0, 0.85, 0.05, 0.1, 0),
    ),
    "pessimistic": (
        (0.24, 0.65, 0.1, 0.01, 0),
        (0.89, 0, 0.1, 0.01, 0),
        (0.34, 0.65, 0, 0.01, 0),
        (0.25, 0.65, 0.1, 0, 0),
        (0.24, 0.65, 0.1, 0.01, 0),
    ),
}


def job_names(count: int) -> Sequence[str]:
    return JOBS if count == len(JOBS) else [f"job {job}" for job in range(count)]


def job_markets(
    salaries: Floats,
    quit_matrices: Floats,
    jobs: Sequence[str],
    years: int,
    start: Start,
    reward_unit: str,
    layoff: float,
) -> MDP:
    """Return a batch of markets from salaries (markets, jobs) and matrices (markets or 1, jobs, jobs)."""
    markets, count = salaries.shape
    in_dollars = checks.one_of("reward_unit", reward_unit, ["top_salary", "dollars"]) == "dollars"
    if isinstance(start, str) and checks.one_of("start", start, ["unemployed", "uniform", *jobs]) == "unemployed":
        start = int(salaries[0].argmin())

    # Each job has an outcome for keeping it, one for any layoff, and one for each job that quitting may lead to.
    kept = 2 if checks.number("layoff", layoff, 0, 1) else 1
    probabilities = np.empty((count, kept + count, markets))
    probabilities[:, :kept] = np.array([[1 - layoff], [layoff]])[:kept]
    probabilities[:, kept:] = np.moveaxis(quit_matrices, 0, -1)
    after_keeping = [np.arange(count), np.full(count, salaries[0].argmin())][:kept]
    successors = np.column_stack([*after_keeping, np.tile(np.arange(count), (count, 1))])
    pay = salaries if in_dollars else salaries / salaries.max(axis=1, keepdims=True)
    outcomes = Outcomes(
        actions=2,
        starts=np.cumsum([0, *[kept, count] * count]),
        successors=successors.ravel(),
        probabilities=probabilities.reshape(-1, markets),
        rewards=(pay.T[:, None] * PAY[:, None]).reshape(-1, markets),
        paid_by_outcome=False,
    )
    is_the_papers = count == len(JOBS) and np.allclose(quit_matrices[0], QUIT_MATRIX, rtol=0, atol=1e-7)
    mdp = MDP(
        outcomes,
        steps=checks.whole("years", years, 1, checks.MAX_STEPS),
        start=start,
        salaries=salaries,
        state_names=jobs,
        action_names=("keep", "quit"),
        beliefs=BELIEFS if is_the_papers else None,
        staying_action=KEEP,
    )
    return mdp.as_batch()


def tilt_odds(odds: Floats, salaries: Floats, bias: float, out: Floats) -> None:
    """Write odds x salary ** bias, renormalised: Equation 2 of the paper, for salaries above 0."""
    for job in range(len(odds)):
        out[job] = math.log(odds[job]) + bias * math.log(salaries[job]) if odds[job] > 0 else -math.inf
    from_logs(out)


class Career(TableTask):
    """A job market, whichever way its tables came about."""

    if TYPE_CHECKING:  # each subclass declares it as a keyword
        reward_unit: str = "top_salary"
    _published = ("salaries",)

    step_name, standard_models = "year", ("Planner",)

    def work_in(self, market: MDP) -> None:
        self.salaries: ArrayLike = np.asarray(market.salaries)
        self.follow(market, metrics={"earned": np.outer(self.salaries, PAY)})

    def signature(self, steps: "pd.DataFrame") -> Curves:
        return quitting(self, steps)

    def draw(self, past: Past) -> Timeline:
        heading = f"Year {past.length} of {self.steps}   Earned ${past.metrics.get('earned', 0):,.0f}"
        salaries = np.asarray(self.salaries)
        timeline = career_timeline(self, past, heading, [f"${salary:,.0f}" for salary in salaries])
        return replace(timeline, units={"dollars": salaries.max() if self.reward_unit == "top_salary" else 1})

    def instructions(self) -> str:
        return CAREER + " You are shown the chance of each."

    def screen(self, past: Past) -> Screen:
        jobs = list(zip(self.state_names, np.asarray(self.salaries).tolist(), strict=True))
        total = f"This career: {dollars(past.metrics.get('earned', 0))}"
        return career_screen(self, past, jobs, self.mdp.transitions[past.state], dollars, total)


def quitting(task: Task, steps: "pd.DataFrame") -> Curves:
    """Quitting by job and year, in the most common jobs."""
    quits, jobs = steps["action"] != KEEP, sorted(steps["state"].value_counts().index[:8])
    lines = {task.state_label(job): quits.where(steps["state"] == job) for job in jobs}
    return Curves("year", in_blocks(steps["t"], task.steps), "share quitting", lines)


def career_timeline(task: Task, past: Past, heading: str, salaries: list[str]) -> Timeline:
    return Timeline(
        heading=heading,
        lanes=len(salaries),
        label=lambda job: f"{task.state_label(job)}  {salaries[job]}",
        beads=[Bead(step.state, "filled" if step.action == KEEP else "hollow") for step in past.latest],
        now=past.state,
        steps=task.steps,
        legend={"filled": "kept the job", "hollow": "quit", "now": "now"},
    )


def career_screen(
    task: Task, past: Past, jobs: list[tuple[str, float]], odds: Any, in_words: Callable[[float], str], total: str
) -> Screen:
    """`jobs` has each one's name and salary. `odds` has the chance of each after each action, where people know it."""
    (name, salary), options, outcome = jobs[past.state], [], ""
    labels = [f"{it[:1].upper()}{it[1:]}: {in_words(pay)}" for it, pay in jobs]
    for action, verb in ((KEEP, "Keep"), (QUIT, "Quit")):
        details, chances = [f"{in_words(PAY[action] * salary)} this year"], odds[action]
        if action == QUIT:
            details = [f"Half pay: {details[0]}", "Next year, one of these:", *labels[::-1] * (chances is None)]
        elif getattr(task, "layoff", 0):
            details = [f"Full pay: {details[0]}", "You may be laid off"]
        else:
            details, chances = [f"Full pay: {details[0]}", "Next year, the same job"], None
        shown = [] if chances is None else [it for it in zip(labels, chances.tolist(), strict=True) if it[1]]
        options.append(Option(action, verb, details, shown[::-1]))
    if past.latest:
        before, action, _ = past.latest[-1]
        outcome = f"You earned {in_words(PAY[action] * jobs[before][1])}"
        if past.length < task.steps and (action == QUIT or before != past.state):
            outcome += f". Your next job pays {in_words(salary)}"
    heading = f"Year {min(past.length + 1, task.steps)} of {task.steps}"
    return Screen(heading, options, outcome, total, [f"Now: {name}, at {in_words(salary)} a year"])


class JobMarket(Career):
    """A working life: each year, keep your job or quit it.

    ## Observation
    `MultiDiscrete`: the job, and the number of years gone by.

    ## Actions and reward
    0 keeps the job and pays its salary. 1 quits, pays half, and draws next year's job from the job's row of
    the quit matrix. `info["earned"]` holds the year's pay in dollars.

    ## Episode end
    Terminated after `years`.

    ## Arguments
    - `salaries`: one per job, none negative and not all zero.
    - `quit_matrix`: the chance of each next job (column) on quitting a job (row).
    - `jobs`: their names.
    - `years`: the length of a working life.
    - `start`: "unemployed" (the lowest-paid job), "uniform", a job's name or number, or a distribution.
    - `reward_unit`: "top_salary", which suits deep RL, or "dollars".
    - `layoff`: the chance that a job which is kept, and paid in full, leads to the lowest-paid job.
    """

    salaries: ArrayLike = SALARIES
    quit_matrix: ArrayLike = QUIT_MATRIX
    jobs: Sequence[str] | None = None
    years: int = 40
    start: Start = "unemployed"
    reward_unit: str = "top_salary"
    layoff: float = 0.0

    def prepare(self) -> None:
        pay, matrix = checks.floats("salaries", self.salaries), checks.floats("quit_matrix", self.quit_matrix)
        if pay.ndim != 1 or not pay.size:
            raise ValueError(f"salaries must list one number for each job, not {self.salaries!r}")
        check_salaries(pay)
        if matrix.shape != pay.shape * 2:
            raise ValueError(f"quit_matrix must have shape {pay.shape * 2} for these salaries, not {matrix.shape}")
        names = checks.names("jobs", job_names(len(pay)) if self.jobs is None else self.jobs, len(pay))
        matrix = checks.distributions(matrix, lambda job: f'quit_matrix row {job} ("{names[job]}")')
        markets = job_markets(pay[None], matrix[None], names, self.years, self.start, self.reward_unit, self.layoff)
        self.work_in(markets[0])
