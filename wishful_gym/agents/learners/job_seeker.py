"""The wishful planner of Neumann, Rafferty & Griffiths (2014), in job markets whose odds are on show."""

import math

from wishful_gym.agents.learners.base import SoftmaxLearner
from wishful_gym.core.checks import Floats
from wishful_gym.core.fields import feature, parameter, table
from wishful_gym.worlds.builtin.job_market import KEEP, PAY, QUIT, tilt_odds

LONGEST_CAREER = 40  # for trials whose world is not known


class JobSeeker(SoftmaxLearner):
    """Plans afresh at every step from the `salaries`, `odds` and `years_left` of `DescribedJobMarket-v0`.

    With curvature 1 it is `Planner(replan="receding")` in that episode's market.

    Args:
        bias: it believes the odds to be odds x salary ** bias, renormalised. Above 0 is optimism.
        horizon: how many years a plan covers, if so many are left.
        discount: the weight of the next year against this one.
        curvature: a year's pay is worth pay ** curvature. Below 1 is risk aversion.
        temperature: of the softmax, in units of worth.
        slip: the chance of taking the other action instead.
    """

    bias: float = parameter(0.0, -100, 100, usual=(-3, 3))
    horizon: int = parameter(
        LONGEST_CAREER, 1, whole=True, fit_range=lambda layout: (1, layout.steps or LONGEST_CAREER), saturates=True
    )
    discount: float = parameter(1.0, 0, 1, free=False)
    curvature: float = parameter(1.0, 0.01, 10, usual=(0.3, 2), free=False, scale="log")
    temperature = 0.05

    action_meanings = ("keep", "quit")
    unbiased = {"bias": 0}  # noqa: RUF012
    plotted_along = "horizon"

    salaries: Floats = feature("states")
    odds: Floats = feature("states")
    years_left: Floats = feature()
    believed: Floats = table("states")
    worth: Floats = table("states")
    values: Floats = table("states")
    _weighed: Floats = table(2, "entries")
    """The salaries and the curvature, and the odds and the bias, that `worth` and `believed` were made from."""

    @property
    def entries(self) -> int:
        return self.states + 1

    def weigh(self) -> None:
        """The powers take most of the time, so they are worked out once for each market."""
        jobs, last = self.states, self._weighed
        is_same = last[0, jobs] == self.curvature and last[1, jobs] == self.bias
        for job in range(jobs):
            is_same = is_same and last[0, job] == self.salaries[job] and last[1, job] == self.odds[job]
        if is_same:
            return
        tilt_odds(self.odds, self.salaries, self.bias, self.believed)
        last[0, jobs], last[1, jobs] = self.curvature, self.bias
        for job in range(jobs):
            self.worth[job] = math.pow(self.salaries[job], self.curvature)
            last[0, job], last[1, job] = self.salaries[job], self.odds[job]

    def probabilities(self, state: int, out: Floats) -> None:
        self.weigh()
        for job in range(self.states):
            self.values[job] = 0.0
        half, after_quitting = math.pow(PAY[QUIT], self.curvature), 0.0
        for _ in range(min(self.horizon, int(self.years_left[0])) - 1):  # back from the plan's last year
            expected = 0.0
            for job in range(self.states):
                kept = self.worth[job] + self.discount * self.values[job]
                self.values[job] = max(kept, half * self.worth[job] + self.discount * after_quitting)
                expected += self.believed[job] * self.values[job]
            after_quitting = expected
        out[KEEP] = self.worth[state] + self.discount * self.values[state]
        out[QUIT] = half * self.worth[state] + self.discount * after_quitting
        self.choose(out, self.temperature)
