"""Finding the parameters of highest likelihood: by gradient where that is smooth, on a grid where it is not."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from wishful_gym import checks
from wishful_gym.checks import Floats
from wishful_gym.fitting.likelihoods import FLOOR, NO_GRADIENT, Likelihood, Objective, log_likelihoods
from wishful_gym.fitting.models import Model, Range
from wishful_gym.mdp.policy import slipped

SAME = 1e-6  # log-likelihoods this close are equal
INDISTINGUISHABLE = 1.92  # half the 95% point of chi-squared with one degree of freedom
MOST_GRID_POINTS = 10_000


class Found(NamedTuple):
    values: dict[str, float]
    """One set of parameters that reaches the maximum."""
    columns: dict[str, Any]
    """What can be said of them: no value for a parameter on a plateau, and any ranges and flags."""


def starting_points(count: int, dimensions: int, seed: int) -> Floats:
    """Return a Latin hypercube: each parameter starts once in each of `count` equal parts of its range."""
    generator = np.random.default_rng(seed)
    parts = generator.permuted(np.tile(np.arange(count), (dimensions, 1)), axis=1).T
    return np.asarray((parts + generator.uniform(0.1, 0.9, parts.shape)) / count)


def promising_starts(objective: Objective, count: int, dimensions: int, seed: int) -> Floats:
    """Return `count` starts: half spread evenly, and half the best of ten times as many candidates."""
    candidates = starting_points(10 * count, dimensions, seed)
    best = np.argsort([objective(candidate, NO_GRADIENT) for candidate in candidates])[: (count + 1) // 2]
    return np.concatenate([candidates[best], starting_points(count // 2, dimensions, seed)])


def minimise(objective: Objective, starts: Floats) -> Any:
    """Return the best of L-BFGS-B's results from each start, within the unit cube."""
    gradient, bounds = np.zeros(starts.shape[1]), [(0, 1)] * starts.shape[1]
    # SciPy asks for the gradient right after the value. Handing both back together would cost it a lookup.
    results = (
        optimize.fmin_l_bfgs_b(objective, start, lambda *_: gradient.copy(), (gradient,), bounds=bounds)
        for start in starts
    )
    return min(results, key=lambda result: result[1])[:2]


def by_gradient(likelihood: Likelihood, choices: np.ndarray, starts: int, seed: int, stop: Floats) -> Found:
    """Fit one participant. `stop[0]` is how a thread hears of Ctrl-C."""
    model = likelihood.model
    if not model.free:
        return Found({}, {})
    loss_at = likelihood.objective(choices)

    def objective(positions: Floats, gradient: Floats) -> float:
        if stop[0]:
            raise KeyboardInterrupt
        return loss_at(positions, gradient)

    best, loss = minimise(objective, promising_starts(objective, starts, len(model.free), seed))
    values, flat = model.values(best), []
    for name, step in zip(model.free, 0.02 * np.eye(len(best)), strict=True):
        if all(abs(objective(np.clip(best + sign * step, 0, 1), NO_GRADIENT) - loss) < SAME for sign in (-1, 1)):
            flat.append(name)
    at_bound = [name for name, position in zip(model.free, best, strict=True) if min(position, 1 - position) < 1e-4]
    return Found(values, _columns(values, flat, at_bound))


def on_grid(likelihood: Likelihood, people: list[np.ndarray]) -> list[Found]:
    """Fit an agent that follows a table. Whole ranges of its parameters give the same plan, and so no gradient."""
    model = likelihood.model
    axes = _axes(model)
    points = list(itertools.product(*axes.values()))
    people = [choices[choices["is_scored"]] for choices in people]
    everyone = np.concatenate(people)
    checks.fits_in_memory(f"a grid search for {len(people):,} participants", 24 * len(points) * len(people))
    _, first, kind = np.unique(everyone[["t", "state", "action"]], return_index=True, return_inverse=True)
    owner = np.repeat(np.arange(len(people)), list(map(len, people)))
    counts, kinds = sparse.csr_array((np.ones(len(owner)), (owner, kind))), everyone[first]

    scores, slips = np.empty((2, len(points), len(people)))
    known: dict[bytes, tuple[Floats, Floats]] = {}
    for index, point in enumerate(points):
        values = dict(zip(axes, point, strict=True)) | ({"slip": 0.0} if "slip" in model.free else {})
        meant = np.exp(log_likelihoods(likelihood.probabilities(values, kinds), kinds))
        if (key := meant.tobytes()) not in known:
            known[key] = _with_best_slip(model, meant, counts, likelihood.layout.actions)
        scores[index], slips[index] = known[key]
    grid = np.array(points, float).reshape(len(points), -1)
    return [_read_off(model, list(axes), grid, scores[:, who], slips[:, who]) for who in range(len(people))]


def whole_values(span: Range) -> list[int]:
    """Return the whole numbers to try: all, or 64 that lie ever further apart."""
    if span.high - span.low < 64:
        return list(range(int(span.low), int(span.high) + 1))
    return sorted({round(it) for it in (span.low - 1 + np.geomspace(1, span.high - span.low + 1, 64))})


def best_value(name: str, values: list[int], results: Sequence[tuple[float, Found]]) -> Found:
    """Return the best of one person's fits, given the loss and the fit at each value of a whole number."""
    losses = np.array([loss for loss, _ in results])
    best = int(losses.argmin())
    value, found = values[best], results[best][1]
    close = np.array(values)[losses < losses.min() + INDISTINGUISHABLE]
    is_flat = (losses < losses.min() + SAME).sum() > 1
    columns = {name: math.nan if is_flat else value, f"{name}_low": close.min(), f"{name}_high": close.max()}
    columns |= found.columns
    for flag, holds in (("at_bound", value in (values[0], values[-1])), ("on_plateau", is_flat)):
        columns[flag] = " ".join([*columns.get(flag, "").split(), *[name] * bool(holds)])
    return Found(found.values | {name: value}, columns)


def _axes(model: Model) -> dict[str, list[float]]:
    """Return the values to try for each free parameter but slip, whole numbers last."""
    spans = {name: span for name, span in model.free.items() if name != "slip"}
    whole = {name: whole_values(span) for name, span in spans.items() if span.whole}
    room = MOST_GRID_POINTS / math.prod(map(len, whole.values()))
    count = int(np.clip(room ** (1 / max(1, len(spans) - len(whole))), 3, 201)) | 1
    even = {
        name: [float(f"{span.at(it):.12g}") for it in np.linspace(0, 1, count)]
        for name, span in spans.items()
        if not span.whole
    }
    return {**even, **whole}  # type: ignore[dict-item]


def _with_best_slip(model: Model, meant: Floats, counts: Any, actions: int) -> tuple[Floats, Floats]:
    """Return each participant's log-likelihood at their best slip, and that slip."""
    span = model.free.get("slip")
    if span is None:
        return counts @ np.log(np.maximum(meant, FLOOR)), np.zeros(counts.shape[0])
    if np.isin(meant, (0, 1)).all():  # then the best slip is the share of choices that depart from the plan
        followed, departed = counts @ meant, counts @ (1 - meant)
        slips = np.clip(departed / (followed + departed), span.low, span.high)
        kept, strayed = (np.log(np.maximum(slipped(it, slips, actions), FLOOR)) for it in (1.0, 0.0))
        return followed * kept + departed * strayed, slips
    tried = np.linspace(span.low, span.high, 101)
    scores = counts @ np.log(np.maximum(slipped(meant[:, None], tried, actions), FLOOR))
    return scores.max(axis=1), tried[scores.argmax(axis=1)]


def _read_off(model: Model, names: list[str], grid: Floats, scores: Floats, slips: Floats) -> Found:
    best = np.flatnonzero(scores > scores.max() - SAME)
    close, middle = scores > scores.max() - INDISTINGUISHABLE, best[len(best) // 2]
    values = {
        name: round(it) if model.free[name].whole else float(it) for name, it in zip(names, grid[middle], strict=True)
    }
    values |= {"slip": float(slips[middle])} if "slip" in model.free else {}
    tied = {name: grid[best, axis] for axis, name in enumerate(names)} | {"slip": slips[middle : middle + 1]}
    flat = [name for name in names if np.ptp(tied[name]) > 0]
    at_bound = [name for name, span in model.free.items() if np.isin(tied[name], (span.low, span.high)).any()]
    columns = _columns(values, flat, at_bound)
    for axis, name in enumerate(names):
        columns[f"{name}_low"], columns[f"{name}_high"] = grid[close, axis].min(), grid[close, axis].max()
    return Found(values, columns | ({"indistinguishable": _describe(names, grid, close)} if names else {}))


def _describe(names: list[str], grid: Floats, chosen: Any) -> str:
    """Spell out a set of grid points: for each value of the other parameters, the runs of the first."""
    firsts = np.unique(grid[:, 0])
    runs_by_rest: dict[tuple[float, ...], list[int]] = {}
    for first, *rest in grid[chosen].tolist():
        runs_by_rest.setdefault(tuple(rest), []).append(int(np.searchsorted(firsts, first)))

    def runs(rest: tuple[float, ...]) -> str:
        indices = runs_by_rest.get(rest, [])
        pieces = np.split(firsts[indices], np.flatnonzero(np.diff(indices) > 1) + 1)
        return " or ".join(_span(piece) for piece in pieces if len(piece))

    parts = []
    every_rest = map(tuple, np.unique(grid[:, 1:], axis=0).tolist()) if len(names) > 1 else [()]
    for (_, spans), group in itertools.groupby(every_rest, lambda rest: (rest[:-1], runs(rest))):
        others = zip(names[1:], zip(*group, strict=True), strict=True)
        if spans:
            parts.append("".join(f"{name} {_span(values)} with " for name, values in others) + f"{names[0]} {spans}")
    return "; ".join(parts)


def _span(values: Any) -> str:
    return f"{values[0]:.3g}" + (f" to {values[-1]:.3g}" if values[-1] != values[0] else "")


def _columns(values: dict[str, float], flat: list[str], at_bound: list[str]) -> dict[str, Any]:
    estimates = {name: math.nan if name in flat else value for name, value in values.items()}
    return estimates | {"at_bound": " ".join(at_bound), "on_plateau": " ".join(flat)}
