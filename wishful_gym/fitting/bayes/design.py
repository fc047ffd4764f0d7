"""The linear model for x, which holds both the conditions of `group` and the terms of `effects`.

A person has a coefficient for each parameter, and one more for each term that varies within people. The mean of
such a coefficient is a sum over fixed effects: an intercept, and any terms that vary only between people.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.fitting.likelihood.formulas import Formula, columns_in
from wishful_gym.fitting.likelihood.models import Model
from wishful_gym.trials.io.spelling import natural
from wishful_gym.trials.trials import Trials

CELL, CONDITION, ENTRY, SUBJECT = "(cell)", "(group)", "(entry)", "(subject)"  # columns of our own, beside the user's
MOST_LEVELS, MOST_EFFECTS = 30, 300


class Column(NamedTuple):
    """A factor, or a number if it has no levels."""

    name: str
    is_within: bool
    levels: list[Any]
    mean: float = 0.0
    sd: float = 1.0

    def codes(self, values: "pd.Series[Any]") -> Floats:
        """Return a row for each value. Helmert's codes sum to zero, and two levels lie 1 apart."""
        if not self.levels:
            return np.asarray((values.to_numpy(float)[:, None] - self.mean) / self.sd)
        return np.asarray(-linalg.helmert(len(self.levels)).T[pd.Index(self.levels).get_indexer(values)] / math.sqrt(2))

    def contrasts(self) -> dict[str, dict[Any, float]]:
        """Return the effects to report, each as a weight for some values."""
        if not self.levels:
            return {self.name: {self.mean - self.sd / 2: -1, self.mean + self.sd / 2: 1}}
        if len(self.levels) == 2:
            return {self.code_name(0): dict(zip(self.levels, (-1, 1), strict=True))}
        weights = np.eye(len(self.levels)) - 1 / len(self.levels)
        rows = zip(self.levels, weights, strict=True)
        return {f"{self.name}[{level} - mean]": dict(zip(self.levels, row, strict=True)) for level, row in rows}

    def code_name(self, index: int) -> str:
        if not self.levels:
            return self.name
        return f"{self.name}[{self.levels[index + 1]} - {'those before' if index else self.levels[0]}]"


class Regressor(NamedTuple):
    axis: int
    """Of the parameter."""
    codes: tuple[tuple[str, int], ...] = ()
    """The columns to multiply, each with the number of one of its codes. An intercept has none."""


class Design:
    """A cell is all the trials of one entry of `by_subject` that have the same covariates.

    Attributes:
        coefficients: those of a person. The parameters' own come first, and then those of each contrast of conditions.
        fixed: the fixed effects. The intercepts come first, in the order of the coefficients.
        owners: the coefficient that each fixed effect belongs to.
    """

    def __init__(self, model: Model, data: Trials) -> None:
        self.parameters, subjects, rows = list(model.free), data.subjects(), data.steps["row"]
        table = data.covariates[columns_in(model.effects)].reindex(rows).reset_index(drop=True)
        table[ENTRY] = data.entries
        cell_of_step = table.groupby(list(table), sort=False).ngroup().to_numpy()
        self.cell_of_row = np.zeros(len(data.shown), np.int64)
        self.cell_of_row[rows] = cell_of_step
        self.cells = table.iloc[np.unique(cell_of_step, return_index=True)[1]].reset_index(drop=True)
        self.cells[SUBJECT] = subjects["subject"].to_numpy()[self.cells[ENTRY]]
        self.columns = {name: self._column(name, table[name]) for name in columns_in(model.effects)}

        self.conditions = data.groups if subjects["subject"].duplicated().any() else []
        if self.conditions:
            self.cells[CONDITION] = subjects["group"].to_numpy()[self.cells[ENTRY]]
            self.columns[CONDITION] = Column("group", True, self.conditions)
        self.groups = pd.DataFrame({CONDITION: self.conditions}) if self.conditions else pd.DataFrame(index=[0])
        """A row for each group that one population holds."""
        shared = [(), *(((CONDITION, index),) for index in range(len(self.conditions) - 1))]
        fixed = [Regressor(axis, codes) for codes in shared for axis in range(len(self.parameters))]
        self.plain = len(fixed)
        """How many coefficients there are without any effects."""
        for name, terms in model.effects.items():
            fixed += [Regressor(self.parameters.index(name), codes) for term in terms for codes in self._codes(term)]
            checks.number("the number of fixed effects", len(fixed), 0, MOST_EFFECTS)
        self.coefficients = list(dict.fromkeys(map(self._within_part, fixed)))
        self.fixed = list(dict.fromkeys(self.coefficients + fixed))
        self.owners = np.array([self.coefficients.index(self._within_part(it)) for it in self.fixed], np.int64)
        self.varying = list(dict.fromkeys(self.parameters[it.axis] for it in self.coefficients[self.plain :]))
        """The parameters that have effects within people."""

    def weights(self, regressors: Sequence[Regressor], table: pd.DataFrame) -> Floats:
        """Return each regressor's value in each row. A column that the table lacks counts as its mean."""
        codes = {name: column.codes(table[name]) for name, column in self.columns.items() if name in table}
        weights = np.ones((len(table), len(regressors)))
        for number, regressor in enumerate(regressors):
            for name, index in regressor.codes:
                weights[:, number] *= codes[name][:, index] if name in codes else 0.0
        return weights

    def loadings(self, regressors: Sequence[Regressor], table: pd.DataFrame) -> Floats:
        """Return the matrix for each row that turns values of the regressors' coefficients into the parameters' x."""
        return self.weights(regressors, table)[..., None] * np.eye(len(self.parameters))[[it.axis for it in regressors]]

    def between(self, people: pd.DataFrame) -> Floats:
        """Return each fixed effect's weight in the mean of its coefficient, for a cell of each person."""
        parts = [[code for code in it.codes if not self.columns[code[0]].is_within] for it in self.fixed]
        return self.weights([Regressor(0, tuple(codes)) for codes in parts], people)

    def contrasts(self, effects: dict[str, Formula]) -> Iterator[tuple[str, str, pd.DataFrame, Floats]]:
        """Yield each effect to report: its parameter, its title, and rows of covariates with the weight of each."""
        for name, term in ((name, term) for name, terms in effects.items() for term in terms):
            for contrasts in itertools.product(*(self.columns[it].contrasts().items() for it in term)):
                titles, weights = zip(*contrasts, strict=True)
                places = pd.DataFrame(itertools.product(*weights), columns=list(term))
                signs = [math.prod(it) for it in itertools.product(*(own.values() for own in weights))]
                yield name, ":".join(titles), places, np.array(signs)

    def name_of(self, regressor: Regressor) -> str:
        term = ":".join(self.columns[name].code_name(index) for name, index in regressor.codes)
        return ": ".join(filter(None, [self.parameters[regressor.axis], term]))

    def check_rank(self, cells: pd.DataFrame, where: str) -> None:
        """Refuse a term that the earlier ones of its parameter already make up, in these cells."""
        for axis in range(len(self.parameters)):
            own = [it for it in self.fixed if it.axis == axis]
            weights = self.weights(own, cells)
            for count in range(1, len(own)):
                shares = np.linalg.lstsq(weights[:, :count], weights[:, count])[0]
                if np.allclose(weights[:, :count] @ shares, weights[:, count], atol=1e-6):
                    names = [self.name_of(own[it]) for it in range(1, count) if abs(shares[it]) > 1e-6]
                    raise ValueError(
                        f"{self.name_of(own[count])} cannot be told apart from {', '.join(names) or 'a constant'}"
                        f"{where}: leave out a term, or check that every combination of levels occurs"
                    )

    def _column(self, name: str, of_steps: "pd.Series[Any]") -> Column:
        by_person = self.cells.groupby(SUBJECT)[name]
        is_within = bool((by_person.nunique() > 1).any())
        if of_steps.nunique() < 2:
            raise ValueError(f"{name} has one value for everyone, so it can have no effect")
        if of_steps.dtype == float:
            values = of_steps if is_within else by_person.first()
            return Column(name, is_within, [], values.mean(), values.std())
        checks.number(f"the number of levels of {name}", of_steps.nunique(), 2, MOST_LEVELS)
        return Column(name, is_within, sorted(of_steps.unique(), key=lambda level: natural(str(level))))

    def _codes(self, term: tuple[str, ...]) -> Iterator[tuple[tuple[str, int], ...]]:
        counts = {name: max(1, len(column.levels) - 1) for name, column in self.columns.items() if name in term}
        checks.number("the number of fixed effects", math.prod(counts.values()), 0, MOST_EFFECTS)
        return itertools.product(*([(name, index) for index in range(count)] for name, count in counts.items()))

    def _within_part(self, regressor: Regressor) -> Regressor:
        return regressor._replace(codes=tuple(code for code in regressor.codes if self.columns[code[0]].is_within))
