"""Simulated participants: how their parameters are spread, and the effects that are planted in them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.fitting.bayes.design import Design
from wishful_gym.fitting.bayes.posterior import values_at
from wishful_gym.fitting.likelihood.models import Free, Model, ranges_in
from wishful_gym.fitting.likelihood.ranges import INVERSE, LOG, spread_points
from wishful_gym.fitting.result import Fit
from wishful_gym.trials.io import spelling
from wishful_gym.trials.trials import Trials

if TYPE_CHECKING:
    from wishful_gym.studies.study import Study

Population = Mapping[str, Sequence[float]] | Fit | None
Planted = Mapping[str, Mapping[str, tuple[float, float]]]
Covariates = Mapping[str, Sequence[Any]]
SAMPLE = 16_384  # people, who stand for a whole population


def freed_by(population: Population, free: Free, kind: type) -> dict[str, Any]:
    """Return `free` with the parameters that differ across this population."""
    if not isinstance(population, Mapping | Fit | None):
        raise TypeError(f"population must be a Fit, or a dict such as {{'bias': (0.4, 0.5)}}, not {population!r}")
    names = _fitted(population, kind) if isinstance(population, Fit) else population or {}
    return dict.fromkeys(names) | ranges_in(free)


def sample_of(model: Model, population: Population) -> Floats:
    """Return the free parameters of many people. Those that the population leaves out span their usual values."""
    positions, usual = spread_points(SAMPLE, len(model.free), seed=0), model.plausible()
    given = _fitted(population, model.kind) if isinstance(population, Fit) else {}
    for axis, name in enumerate(model.free):
        if isinstance(population, Mapping) and name in population:
            given[name] = _quantiles(model, name, population[name], positions[:, axis])
    given = {name: values for name, values in given.items() if name in model.free}
    values = usual.values_at(usual.positions_of(given, positions))
    return np.array(pd.DataFrame(values, columns=list(model.free)).assign(**given), order="C")


def _quantiles(model: Model, name: str, spread: Sequence[float], shares: Floats) -> Floats:
    numbers, span = checks.floats(f"the population's {name}", spread), model.free[name]
    if numbers.ndim != 1 or len(numbers) < (2 if isinstance(spread, tuple) else 3):
        raise ValueError(f"{name} in --population must be (mean, sd), or list three or more values, not {spread!r}")
    for value in numbers if len(numbers) > 2 else numbers[:1]:
        checks.number(f"the population's {name}", value, span.low, span.opened(span.high))
    if len(numbers) > 2:
        values = numbers[(shares * len(numbers)).astype(int)]
    else:
        mean, sd = numbers[0], max(checks.number(f"the sd of {name}", numbers[1], 0), 1e-12)
        if span.scale in (LOG, INVERSE) and mean > 0:
            width = math.sqrt(math.log1p((sd / mean) ** 2))
            values = (mean * np.exp(width * special.ndtri(shares) - width**2 / 2)).clip(span.low, span.high)
        else:
            values = stats.truncnorm.ppf(shares, (span.low - mean) / sd, (span.high - mean) / sd, mean, sd)
    return np.asarray(values.round() if span.whole else values)


def _fitted(fit: Fit, kind: type) -> dict[str, Floats]:
    """Return people from the population that was fitted with this agent, and from all its groups."""
    populations = fit._populations()
    alike = [it for it in populations if it.model.kind is kind] or populations
    if len(alike) > 1:
        raise ValueError(f"the fit has several populations that could be meant: fit {kind.__name__} alone")
    mu, sigma = (np.resize(it.mean(axis=(0, 1)), (SAMPLE, it.shape[-1])) for it in (alike[0].mu, alike[0].sigma))
    values = values_at(alike[0].model, mu + sigma * special.ndtri(spread_points(SAMPLE, mu.shape[1], seed=1)))
    return dict(zip(alike[0].model.free, values.T, strict=True))


class Effect(NamedTuple):
    parameter: str
    term: str
    column: str
    level: Any
    """None for a column of numbers."""
    mean: float
    sd: float

    def contrast(self, design: Design) -> Floats:
        """Return the weights of the fixed effects whose sum has this effect's sign."""
        column = design.columns[self.column]
        places = column.levels or [column.mean, column.mean + column.sd]
        signs = np.array([it == self.level for it in places] if column.levels else [0, 1]) - 1 / len(places)
        loadings = design.loadings(design.fixed, pd.DataFrame({self.column: places}))
        return np.asarray(signs @ loadings[..., design.parameters.index(self.parameter)])


class Planting:
    """The effects that are planted, and the columns that they depend on.

    Attributes:
        groups: a row for each combination of the covariates that are groups. People take the rows in turn.
    """

    def __init__(self, study: "Study", planted: Planted, covariates: Covariates) -> None:
        if not isinstance(planted, Mapping) or not all(isinstance(it, Mapping) for it in planted.values()):
            raise TypeError(f"planted must look like {{'bias': {{'length=long': (0.2, 0.3)}}}}, not {planted!r}")
        self._labels = pd.DataFrame([block.labels for block in study.blocks]).apply(_as_read)
        study.check_columns([*self._labels, *covariates])
        self.groups, self._normals = pd.DataFrame(index=[0]), {}
        self._known = {str(name): column for name, column in self._labels.items()}
        for name, given in covariates.items():
            if isinstance(given, tuple) and not all(isinstance(it, str) for it in given):
                self._normals[name] = _mean_and_sd(f"the covariate {name}", given, least_sd=1e-9)
                continue
            if not isinstance(given, list | tuple) or not all(isinstance(it, str) for it in given):
                raise ValueError(f"the covariate {name} must be (mean, sd), or list the names of groups, not {given!r}")
            levels = checks.names(f"the groups of {name}", list(map(spelling.label, given)), max(2, len(given)))
            self.groups = self.groups.merge(pd.DataFrame({name: given}), how="cross")
            self._known[name] = _as_read(pd.Series(levels))
        self.effects = [self._effect(name, *it) for name, terms in planted.items() for it in terms.items()]

    @property
    def formulas(self) -> dict[str, list[tuple[str, ...]]]:
        """The effects as a model has them."""
        pairs = dict.fromkeys((it.parameter, it.column) for it in self.effects)
        return {name: [(column,) for own, column in pairs if own == name] for name, _ in pairs}

    def draw(
        self, model: Model, sample: Floats, count: int, rng: np.random.Generator, without: int | None = None
    ) -> tuple[Floats, pd.DataFrame]:
        """Return parameters, shape (people, blocks, parameters), and covariates. Effect number `without` has mean 0."""
        values = np.repeat(rng.choice(sample, count)[:, None], len(self._labels), axis=1)
        people = self.groups.iloc[np.arange(count) % len(self.groups)].reset_index(drop=True)
        people = people.assign(**{name: rng.normal(*normal, count) for name, normal in self._normals.items()})
        for number, effect in enumerate(self.effects):
            is_label = effect.column in self._labels
            codes = self._codes(effect, (self._labels if is_label else people)[effect.column])
            sizes = rng.normal(0.0 if number == without else effect.mean, effect.sd, (count, 1))
            span, own = model.free[effect.parameter], values[..., list(model.free).index(effect.parameter)]
            own[:] = (own + sizes * (codes if is_label else codes[:, None])).clip(span.low, span.opened(span.high))
        is_whole = [span.whole for span in model.free.values()]
        return np.where(is_whole, values.round(), values), people

    def as_read(self, data: Trials) -> Trials:
        """Return the trials with each effect's column as numbers or as levels, as it would be read from their file."""
        read = {it.column: _as_read(data.covariates[it.column]) for it in self.effects if it.column in self._known}
        return replace(data, covariates=data.covariates.assign(**read))

    def _codes(self, effect: Effect, column: "pd.Series[Any]") -> Floats:
        """A level lies 1 above the others, and the levels' mean is 0, so that an effect leaves the mean as it is."""
        if effect.column in self._normals:
            return np.asarray((column - self._normals[effect.column][0]) / self._normals[effect.column][1])
        column, known = _as_read(column), self._known[effect.column]
        if effect.level is None:
            return np.asarray((column - known.mean()) / known.std(ddof=0))
        return np.asarray((column == effect.level) - 1 / known.nunique())

    def _effect(self, parameter: str, term: str, size: object) -> Effect:
        column, equals, level = (part.strip() for part in term.partition("="))
        if column not in (known := [*self._known, *self._normals]):
            advice = "A covariate needs its mean and sd in --covariates, and a column of groups needs their names there"
            raise ValueError(f"{checks.unknown('label or covariate', column, known)}. {advice}")
        is_number = column in self._normals or self._known[column].dtype == float
        levels = [] if is_number else self._known[column].unique().tolist()
        if len(levels) == 1:
            raise ValueError(f"{column} has one level in every block, so it can have no effect")
        if is_number == bool(equals):
            example = column if is_number else f"{column}={levels[0]}"
            raise ValueError(f"write the effect of {column} as {example!r}, not as {term!r}")
        found = None if is_number else checks.one_of(f"level of {column}", spelling.label(level), levels)
        return Effect(parameter, term, column, found, *_mean_and_sd(f"the effect of {term}", size))


def _as_read(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """As in a trial file, levels are compared as labels, and more than two different numbers are a quantity."""
    labels = column.map({it: spelling.label(it) for it in column.unique()})
    numbers = pd.to_numeric(labels, errors="coerce").astype(float)
    return numbers if numbers.nunique() > 2 and numbers.notna().all() else labels


def _mean_and_sd(name: str, given: object, least_sd: float = 0.0) -> tuple[float, float]:
    if (numbers := checks.floats(name, given)).shape != (2,):
        raise ValueError(f"{name} must be (mean, sd), not {given!r}")
    return float(numbers[0]), checks.number(f"the sd of {name}", numbers[1], least_sd)
