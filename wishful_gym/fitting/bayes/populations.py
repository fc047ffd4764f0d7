"""How the people of a study are drawn from populations, and how their coefficients become a likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from wishful_gym.core import checks
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.fitting.bayes.design import CELL, CONDITION, ENTRY, SUBJECT, Design
from wishful_gym.fitting.bayes.hierarchy import Hierarchy, Prior
from wishful_gym.fitting.likelihood.stepwise import FLOOR, Likelihood
from wishful_gym.trials.reading.rows import changes
from wishful_gym.trials.trials import Trials

MOST_CONDITIONS = 12
MOST_ROWS_AT_ONCE = 2_000_000


class Population:
    """The people of one sampler. Their x has the axes (people, points, coefficients).

    A stretch is a run of steps that lie in one cell of the design. `likelihood` has each stretch as a subject, and
    `stretches` has their cells, by those subjects' numbers.
    """

    def __init__(self, likelihood: Likelihood, design: Design, stretches: pd.DataFrame) -> None:
        self.likelihood, self.design, self.stretches = likelihood, design, stretches
        self.model = likelihood.model.for_population()
        self._person, self.people = pd.factorize(stretches[SUBJECT])
        self.entries, self._firsts, self._entry = np.unique(stretches[ENTRY], return_index=True, return_inverse=True)
        self._loadings, self._numbers = design.loadings(design.coefficients, stretches), stretches.index.to_numpy()

    def hierarchy(self, given: Mapping[str, Prior]) -> Hierarchy:
        design = self.design
        means = [given.get(name, Prior()) for name in design.parameters]
        priors = means + [prior._replace(mean=0.0) for prior in means] * (design.plain // len(means) - 1)
        priors += [Prior()] * (len(design.coefficients) - design.plain)
        between = design.between(self.stretches.drop_duplicates(SUBJECT))
        return Hierarchy(between, design.owners, priors, self.model.correlated)

    @property
    def single_moves(self) -> Floats:
        """Rows of changes of the fixed effects. One changes a parameter in one condition alone, or else one effect."""
        design, moves = self.design, np.eye(len(self.design.fixed))
        in_conditions = design.loadings(design.fixed[: design.plain], design.groups)
        moves[: design.plain, : design.plain] = np.linalg.inv(np.hstack(list(in_conditions)))
        return moves

    def of_entries(self, x: Floats) -> Floats:
        """Return the parameters' x in each entry of `by_subject`, as the mean over its own steps."""
        lengths = np.array([len(self.likelihood.people[number]) for number in self._numbers])[:, None, None]
        loadings = np.add.reduceat(lengths * self._loadings, self._firsts) / np.add.reduceat(lengths, self._firsts)
        return np.asarray(x[..., self._person[self._firsts], :, :] @ loadings)

    def of_stretches(self, x: Floats) -> Floats:
        return x if x.shape[-1] == len(self.model.free) else x[self._person] @ self._loadings

    def likelihood_of(self, people: Ints) -> Callable[[Floats], Floats]:
        """Return `log_likelihood` for some of the people, by their numbers in rising order."""
        return Population(self.likelihood, self.design, self.stretches[np.isin(self._person, people)]).log_likelihood

    def log_likelihood(self, x: Floats, floor: float = FLOOR, by_entry: bool = False) -> Floats:
        """Return it for each point, and each person or entry."""
        step, owners = max(1, MOST_ROWS_AT_ONCE // len(self._person)), self._entry if by_entry else self._person
        return np.hstack([self._summed(x[:, it : it + step], floor, owners) for it in range(0, x.shape[1], step)])

    def _summed(self, x: Floats, floor: float, owners: Ints) -> Floats:
        points, subjects = x.shape[1], np.repeat(self._numbers, x.shape[1])
        values = self.model.values_at(self.likelihood.rounded(ndtr(self.of_stretches(x).reshape(len(subjects), -1))))
        if len(self._person) == len(self.people):
            return -self.likelihood.losses(values, subjects, floor).reshape(-1, points)
        # The stretches of one entry at one point must follow each other, for the agent's memory to carry on.
        order = np.argsort(self._entry[:, None] * points + np.arange(points), axis=None, kind="stable")
        losses = self.likelihood.losses(values[order], subjects[order], floor)
        sums = np.bincount((owners[:, None] * points + np.arange(points)).ravel()[order], losses)
        return -sums.astype(float).reshape(-1, points)


def populations_in(likelihood: Likelihood, design: Design) -> list[Population]:
    """Return one population for each group of people, or one for all if anybody is in two groups."""
    data, cells, by_stretch = likelihood.data, list[int](), dict[str, np.ndarray]()
    for choices in likelihood.people:
        own = design.cell_of_row[choices["row"]]
        firsts = np.flatnonzero(changes(own))
        cells += own[firsts].tolist()
        for steps in np.split(choices, firsts[1:]):
            by_stretch[str(len(by_stretch))] = steps
    stretches = design.cells.iloc[cells].reset_index(names=CELL)
    if len(stretches) > len(likelihood.people):
        likelihood = type(likelihood)(likelihood.model, replace(data, by_subject=by_stretch, grouped={}))
    if not data.groups or CONDITION in stretches:
        return [Population(likelihood, design, stretches)]
    groups = data.subjects()["group"].to_numpy()[stretches[ENTRY]]
    return [Population(likelihood, design, stretches[groups == group]) for group in data.groups]


def check_sizes(data: Trials) -> None:
    table = data.subjects()
    if table["subject"].nunique() < 2:
        raise ValueError(
            "a hierarchical fit needs at least two participants, and these trials have one:"
            " name the column that tells them apart with --subject (and not with --group), or leave out --method"
        )
    for group in data.groups:
        if (table["group"] == group).sum() < 2:
            raise ValueError(
                f"the group {group!r} has one participant, and a hierarchical fit needs at least two in each"
            )
    checks.number("the number of groups", len(data.groups), 0, MOST_CONDITIONS)
