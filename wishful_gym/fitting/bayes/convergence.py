"""Sampling until the chains agree, as judged by ArviZ's diagnostics (Vehtari et al., 2021)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wishful_gym.core.checks import Floats
from wishful_gym.fitting.bayes.sampler import Draws, Sampler
from wishful_gym.output.messages import Progress

WARM_UP = (10, 10, 20, 40, 70)  # draws, after each lot of which the proposals are fitted anew
FIRST_DRAWS, GROWTH = 200, 1.4
MOST_KEPT = 2_000  # of each chain; beyond that, every other one is dropped
HIGHEST_R_HAT, LEAST_ESS = 1.01, 400
EXPECTED_DRAWS = 1_000  # at which progress shows one half


class Diagnosis(NamedTuple):
    """The highest R-hat and the least bulk effective sample size of any quantity."""

    r_hat: float
    ess: float
    draws: int
    """How many each chain made after its warm-up."""

    @property
    def has_converged(self) -> bool:
        return self.r_hat < HIGHEST_R_HAT and self.ess > LEAST_ESS

    def __str__(self) -> str:
        found = f"R-hat is at most {self.r_hat:.3f} and ESS at least {self.ess:,.0f} after {self.draws:,} draws a chain"
        return found if self.has_converged else f"{found}; they must be under {HIGHEST_R_HAT} and over {LEAST_ESS}"


def diagnose(draws: Floats) -> tuple[float, float]:
    """Return the R-hat and the bulk ESS of one quantity's draws, shape (chains, draws)."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):  # a whole number may never change, and then has no R-hat
        return float(np.fmax(array_stats.rhat(draws), 1.0)), float(array_stats.ess(draws))


def warm_up(samplers: list[Sampler], progress: Progress) -> None:
    for count in WARM_UP:
        for sampler, draws in zip(samplers, _run(samplers, count, 1, progress), strict=True):
            sampler.adapt(draws)


def sample(
    samplers: list[Sampler], quantities: Callable[[list[Draws]], Floats], most_draws: int, progress: Progress
) -> tuple[list[Draws], Diagnosis]:
    """Return each sampler's draws. `quantities` gives all that must converge, shape (chains, draws, quantities)."""
    made, keep_every, lot = 0, 1, min(FIRST_DRAWS, most_draws)
    kept = _run(samplers, lot, keep_every, progress)
    suspects: list[int] = []
    while True:
        made += lot
        if len(kept[0].theta) > MOST_KEPT:
            kept, keep_every = [Draws(*(part[1::2] for part in draws)) for draws in kept], 2 * keep_every
        lot = min(int((GROWTH - 1) * made), most_draws - made) // keep_every * keep_every
        tracked = quantities(kept)
        diagnosis = _check(tracked, suspects, made, thorough=not lot)
        if diagnosis.has_converged or not lot:
            return kept, diagnosis
        # Proposals change ever more rarely and ever less, which leaves the posterior as it is.
        for sampler, draws in zip(samplers, kept, strict=True):
            sampler.adapt(draws)
        # If the later half alone is worth far more, the earlier one was warm-up, as before a narrow peak is found.
        worst, half = tracked[..., suspects[0]], len(kept[0].theta) // 2
        if diagnose(worst[:, half:])[1] > 2 * diagnose(worst)[1]:
            kept = [Draws(*(part[half:] for part in draws)) for draws in kept]
        new = _run(samplers, lot, keep_every, progress)
        kept = [Draws(*map(np.concatenate, zip(*pair, strict=True))) for pair in zip(kept, new, strict=True)]


def _run(samplers: list[Sampler], count: int, keep_every: int, progress: Progress) -> list[Draws]:
    kept: list[list[Draws]] = [[] for _ in samplers]
    for number in range(1, count + 1):
        for sampler, own in zip(samplers, kept, strict=True):
            draw = sampler.draw()
            if number % keep_every == 0:
                own.append(draw)
        progress(samplers[0].draws_made / (samplers[0].draws_made + EXPECTED_DRAWS))
    return [Draws(*map(np.array, zip(*own, strict=True))) for own in kept]


def _check(quantities: Floats, suspects: list[int], made: int, thorough: bool) -> Diagnosis:
    """Diagnose the quantities. Unless `thorough`, stop at one that fails, which is then the first suspect next time."""
    worst = Diagnosis(1.0, np.inf, made)
    for index in dict.fromkeys([*suspects, *range(quantities.shape[-1])]):
        r_hat, ess = diagnose(quantities[..., index])
        worst = worst._replace(r_hat=max(r_hat, worst.r_hat), ess=min(ess, worst.ess))
        if not (worst.has_converged or thorough):
            suspects.insert(0, index)
            break
    return worst
