"""Maximum likelihood for an agent that follows a table. Whole ranges of its parameters give one plan, and no slope."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from wishful_gym.core import checks
from wishful_gym.core.checks import Bools, Floats, Ints
from wishful_gym.fitting.likelihood.models import Model, PointEstimate
from wishful_gym.fitting.likelihood.policies import PolicyLikelihood, PolicySummary
from wishful_gym.fitting.likelihood.ranges import Range
from wishful_gym.fitting.likelihood.stepwise import FLOOR
from wishful_gym.fitting.mle.intervals import INDISTINGUISHABLE, columns_of
from wishful_gym.fitting.mle.objective import SAME, Objective
from wishful_gym.mdp.policy import slipped
from wishful_gym.output.messages import Progress

LONGEST_GAP = 0.05  # of a range. A plan that is the same at both ends of such a gap is taken to hold within it.
HALVINGS = 4  # of the gap between two grid points whose plans differ


class Grid:
    """The log-likelihoods of people who share a world, at every point of the grid and at each one's best slip.

    After the grid's own points come any further plans that were found between two of them.
    """

    def __init__(self, likelihood: PolicyLikelihood, model: Model, people: Ints, progress: Progress) -> None:
        self.likelihood, self.model, self.people = likelihood, model, people
        self.axes = likelihood.grid_axes()
        points = list(itertools.product(*self.axes.values()))
        checks.fits_in_memory(f"a grid search for {len(people):,} participants", 32 * len(points) * len(people))
        regular = np.full((len(points), len(model.free)), 0.1)
        regular[:, list(self.axes)] = points
        self.positions, self.nearest, plans = survey(regular, self.axes, model, self._plan_at, progress)
        self.values = self._values(self.positions)
        self.is_soft = not all(plan.is_sure for plan in plans)

        kinds, counts = likelihood.own_kinds[people], likelihood.own_counts[people]
        owners = np.repeat(np.arange(len(people)), kinds.shape[1])
        table = sparse.csr_array((counts.ravel(), (owners, kinds.ravel())), (len(people), len(likelihood.kinds)))
        distinct = {plan.digest: plan for plan in plans}
        scored = {digest: self._with_best_slip(plan, table) for digest, plan in distinct.items()}
        self.scores, self.slips = np.array([scored[plan.digest] for plan in plans]).swapaxes(0, 1)

    def found(self, column: int) -> PointEstimate:
        """Return the fit of one of the people."""
        scores, names = self.scores[:, column], list(self.model.free)
        points = self.values.copy()
        if self.likelihood.slip_axis is not None:
            points[:, self.likelihood.slip_axis] = self.slips[:, column]
        tied, is_close = points[scores > scores.max() - SAME], scores > scores.max() - INDISTINGUISHABLE
        values = self.model.named(tied[len(tied) // 2])
        if self.is_soft and self.axes:
            values = self._between_points(column, scores.max()) or values

        close = np.vstack([points[is_close], self._other_slips(points, scores, column), [list(values.values())]])
        ends = {name: (close[:, axis].min(), close[:, axis].max()) for axis, name in enumerate(names)}
        bounds = [(span.low, span.high) for span in self.model.free.values()]
        on_grid = np.bincount(self.nearest, is_close) > 0
        flags = {
            "at_bound": [name for axis, name in enumerate(names) if np.isin(tied[:, axis], bounds[axis]).any()],
            "on_plateau": [names[axis] for axis in self.axes if np.ptp(tied[:, axis]) > 0],
            "trades_off": [names[axis] for axis in self.axes if self._depends_on_others(axis, on_grid)],
        }
        columns = columns_of(self.model, values, ends, flags)
        if self.axes:
            on_axes = self.values[: len(on_grid), list(self.axes)]
            columns["indistinguishable"] = in_words([names[axis] for axis in self.axes], on_axes, on_grid)
        return PointEstimate(values, columns)

    def _values(self, positions: Floats) -> Floats:
        exact = self.model.values_at(positions)
        values = np.array([[float(f"{it:.12g}") for it in row] for row in exact])  # not 0.04999
        if self.likelihood.slip_axis is not None:
            values[:, self.likelihood.slip_axis] = 0.0
        return values

    def _plan_at(self, position: Floats) -> PolicySummary:
        return self.likelihood.plan(int(self.people[0]), tuple(self._values(position[None])[0].tolist()))

    def _with_best_slip(self, plan: PolicySummary, counts: sparse.csr_array) -> tuple[Floats, Floats]:
        """Return each participant's log-likelihood at their best slip, and that slip."""
        meant, actions = plan.meant, self.likelihood.layout.actions
        if self.likelihood.slip_axis is None:
            return counts @ np.log(np.maximum(meant, FLOOR)), np.zeros(counts.shape[0])
        span = self.model.free["slip"]
        if plan.is_sure:  # then the best slip is the share of choices that depart from the plan
            followed, departed = counts @ meant, counts @ (1 - meant)
            slips = np.clip(departed / (followed + departed), span.low, span.high)
            kept, strayed = (np.log(np.maximum(slipped(it, slips, actions), FLOOR)) for it in (1.0, 0.0))
            return followed * kept + departed * strayed, slips
        tried = _slips_in(span)
        scores = counts @ np.log(np.maximum(slipped(meant[:, None], tried, actions), FLOOR))
        return scores.max(axis=1), tried[scores.argmax(axis=1)]

    def _between_points(self, column: int, to_beat: float) -> dict[str, float] | None:
        """Follow the gradient from the best few points, and return any better parameters that this finds."""
        objective = Objective(self.likelihood, self.model, int(self.people[column]), np.zeros(1))
        for point in np.argsort(-self.scores[:, column])[:3]:
            objective.descend(self.positions[point], thorough=True)
        return self.model.values(objective.best) if -objective.least > to_beat + SAME else None

    def _other_slips(self, points: Floats, scores: Floats, column: int) -> Floats:
        """Return the best plan with each slip that fits nearly as well."""
        if self.likelihood.slip_axis is None:
            return points[:0]
        slips = _slips_in(self.model.free["slip"])
        others = np.tile(points[scores.argmax()], (len(slips), 1))
        others[:, self.likelihood.slip_axis] = slips
        losses = self.likelihood.losses(others, np.full(len(others), self.people[column]))
        return np.asarray(others[-losses > scores.max() - INDISTINGUISHABLE])

    def _depends_on_others(self, axis: int, is_close: Bools) -> bool:
        """Whether no one value of this parameter goes with all the values of the others that fit."""
        cube = is_close.reshape([len(positions) for positions in self.axes.values()])
        rows = np.moveaxis(cube, list(self.axes).index(axis), -1).reshape(-1, len(self.axes[axis]))
        return not rows[rows.any(axis=1)].all(axis=0).any()


def _slips_in(span: Range) -> Floats:
    """Return slips that lie closer together near 0, where the likelihood bends most."""
    return span.low + (span.high - span.low) * np.linspace(0, 1, 101) ** 2


def survey(
    regular: Floats,
    axes: dict[int, Floats],
    model: Model,
    plan_at: Callable[[Floats], PolicySummary],
    progress: Progress,
) -> tuple[Floats, Ints, list[PolicySummary]]:
    """Return positions, the grid point nearest to each, and their plans: first the grid's, then any between those.

    Plans change at a few places along the first real axis, and halving finds these with few plans made.
    """
    axis = next(iter(axes), None)
    if axis is None or list(model.free.values())[axis].whole:
        return regular, np.arange(len(regular)), [plan_at(position) for position in regular]
    plans: dict[int, PolicySummary] = {}
    further: list[tuple[Floats, int, PolicySummary]] = []

    def fill(line: Ints) -> None:
        first, last = plans[line[0]], plans[line[-1]]
        if len(line) == 2:
            look_between(regular[line[0]], regular[line[1]], first, last, line[0], HALVINGS)
        elif first.digest == last.digest and np.ptp(regular[line, axis]) <= LONGEST_GAP:
            plans.update(dict.fromkeys(line, first))
        else:
            middle = len(line) // 2
            plans[line[middle]] = plan_at(regular[line[middle]])
            fill(line[: middle + 1])
            fill(line[middle:])

    def look_between(
        left: Floats, right: Floats, first: PolicySummary, last: PolicySummary, nearest: int, halvings: int
    ) -> None:
        if halvings and first.digest != last.digest and first.is_sure and last.is_sure:
            plan = plan_at(middle := (left + right) / 2)
            if plan.digest not in (first.digest, last.digest):
                further.append((middle, nearest, plan))
            look_between(left, middle, first, plan, nearest, halvings - 1)
            look_between(middle, right, plan, last, nearest, halvings - 1)

    lines = np.arange(len(regular)).reshape(len(axes[axis]), -1).T
    for done, line in enumerate(lines):
        plans |= {end: plan_at(regular[end]) for end in (line[0], line[-1])}
        fill(line)
        progress(done / len(lines))
    everything = [(position, point, plans[point]) for point, position in enumerate(regular)] + further
    positions, nearest, found = zip(*everything, strict=True)
    return np.array(positions), np.array(nearest), list(found)


def in_words(names: list[str], grid: Floats, chosen: Bools) -> str:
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


def _span(values: Floats | Sequence[float]) -> str:
    return f"{values[0]:.3g}" + (f" to {values[-1]:.3g}" if values[-1] != values[0] else "")
