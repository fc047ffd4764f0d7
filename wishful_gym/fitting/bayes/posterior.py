"""The draws of a hierarchical fit, as tables and in ArviZ's form."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from wishful_gym.core import checks
from wishful_gym.core.checks import Floats
from wishful_gym.fitting.bayes.convergence import Diagnosis, diagnose
from wishful_gym.fitting.bayes.design import CELL
from wishful_gym.fitting.bayes.evidence import Evidence
from wishful_gym.fitting.bayes.hierarchy import Prior
from wishful_gym.fitting.bayes.sampler import Draws
from wishful_gym.fitting.likelihood.models import Model, PointEstimate
from wishful_gym.fitting.likelihood.ranges import RECIPROCAL, Range
from wishful_gym.fitting.likelihood.stepwise import ByRow
from wishful_gym.output.tables import interval_columns

ENDS = (0.025, 0.975)


def values_at(model: Model, x: Floats) -> Floats:
    """Return the parameters' values, given their x along the last axis."""
    return model.values_at(ndtr(x).reshape(-1, x.shape[-1])).reshape(x.shape)


class Posterior:
    """Each array's axes are the chain, the draw, the group or the entry of `by_subject`, and the parameter.

    Attributes:
        draws: those of each population.
        diagnosis: None if the draws are not a sampler's.
        labels: the columns that say which population a row of a table is about.
    """

    def __init__(self, evidence: Evidence, draws: list[Draws], diagnosis: Diagnosis | None = None) -> None:
        self.model, data = evidence.likelihood.model.for_population(), evidence.likelihood.data
        self.draws, self.diagnosis = draws, diagnosis
        self.design, self.populations = evidence.design, evidence.populations
        self.priors = [evidence.settings.priors.get(name, Prior()) for name in self.model.free]
        self.groups, self.subjects, agent = data.groups, list(data.by_subject), {"agent": self.model.label}
        self.labels = [agent | {"group": group} for group in self.groups] if len(draws) > 1 else [agent]

    def median_x(self, population: int, table: pd.DataFrame) -> Floats:
        """Return the x of a population's median person, for each row of covariates."""
        beta = self.draws[population].theta[..., : len(self.design.fixed)]
        return np.asarray(np.einsum("dcb,rbp->cdrp", beta, self.design.loadings(self.design.fixed, table)))

    @cached_property
    def roots(self) -> list[Floats]:
        """Cholesky factors of the covariance of the coefficients, in each population."""
        pairs = zip(self.populations, self.draws, strict=True)
        return [it.hierarchy({}).root(own.theta.swapaxes(0, 1)) for it, own in pairs]

    @cached_property
    def mu(self) -> Floats:
        return np.concatenate([self.median_x(it, self.design.groups) for it in range(len(self.draws))], axis=2)

    @cached_property
    def sigma(self) -> Floats:
        loadings = self.design.loadings(self.design.coefficients, self.design.groups).mT
        return np.concatenate([np.linalg.norm(loadings @ root[:, :, None], axis=-1) for root in self.roots], axis=2)

    @cached_property
    def values(self) -> Floats:
        x = np.empty((*self.mu.shape[:2], len(self.subjects), len(self.model.free)))
        for population, own in zip(self.populations, self.draws, strict=True):
            x[:, :, population.entries] = np.moveaxis(population.of_entries(own.x), 2, 0)
        return values_at(self.model, x)

    def in_cells(self, chain_and_draw: tuple[int, int] | None = None) -> pd.DataFrame:
        """Return the parameters in each cell of the design: in one draw, or at the mean of x."""
        parts = []
        for population, (_, x) in zip(self.populations, self.draws, strict=True):
            own = x[chain_and_draw[1], :, chain_and_draw[0]] if chain_and_draw else x.mean(axis=(0, 2))
            values = values_at(self.model, population.of_stretches(own[:, None])[:, 0])
            parts.append(pd.DataFrame(values, population.stretches[CELL].to_numpy(), self.design.parameters))
        return pd.concat(parts).groupby(level=0).first()

    def by_row(self, chain_and_draw: tuple[int, int] | None = None) -> ByRow:
        if not self.design.varying:
            return {}
        table, spans = self.in_cells(chain_and_draw)[self.design.varying], self.model.free
        rows = zip(table.index, table.to_dict("records"), strict=True)
        by_cell = {cell: {str(name): spans[str(name)].as_kind(it) for name, it in own.items()} for cell, own in rows}
        return dict(enumerate(by_cell[cell] for cell in self.design.cell_of_row))

    @property
    def medians(self) -> Floats:
        """The parameters of each group's median person."""
        return values_at(self.model, self.mu)

    def assumptions(self) -> list[str]:
        spans = enumerate(self.model.free.items())
        return [
            f"{name} ranges from {span}. Its prior is {self._prior_in_words(axis)}." for axis, (name, span) in spans
        ]

    def _prior_in_words(self, axis: int) -> str:
        """Say what the prior means in the parameter's own units, too."""
        prior, x = self.priors[axis], np.tile([it.mean for it in self.priors], (2, 1))
        x[:, axis] += [-1.96 * prior.sd, 1.96 * prior.sd]
        low, high = values_at(self.model, x)[:, axis]
        normals = f"mu ~ N({prior.mean:g}, {prior.sd:g}) and sigma ~ half-N(0, {prior.spread:g})"
        return f"{normals}, which puts the median person at {low:.3g} to {high:.3g}"

    def people(self) -> list[PointEstimate]:
        spans = self.model.free
        means = np.array([mean_of(span, self.values[..., axis]) for axis, span in enumerate(spans.values())]).T
        lows, highs = np.quantile(self.values, ENDS, axis=(0, 1), method="inverted_cdf")
        found = []
        for mean, low, high in zip(means, lows, highs, strict=True):
            columns: dict[str, float] = {}
            for axis, (name, span) in enumerate(spans.items()):
                columns |= interval_columns(name, mean[axis], low[axis], span.opened(high[axis]))
            found.append(PointEstimate(self.model.named(mean), columns))
        return found

    def population(self) -> pd.DataFrame:
        rows, medians = [], self.medians
        for axis, (name, span) in enumerate(self.model.free.items()):
            for number, group in enumerate(self.groups or [None]):
                mu, sigma, median = (draws[:, :, number, axis] for draws in (self.mu, self.sigma, medians))
                low, high = np.quantile(median, ENDS, method="inverted_cdf")
                names = {"agent": self.model.label, "parameter": name} | ({"group": group} if group else {})
                typical = {"median_person": float(mean_of(span, median)), "low": low, "high": span.opened(high)}
                normal = {"mu": mu.mean(), "mu_sd": mu.std(), "sigma": sigma.mean(), "sigma_sd": sigma.std()}
                if self.diagnosis:
                    r_hats, sizes = zip(diagnose(mu), diagnose(sigma), strict=True)
                    normal |= {"r_hat": max(r_hats), "ess": round(min(sizes))}
                rows.append(names | typical | normal | {"range": str(span), "prior": self._prior_in_words(axis)})
        return pd.DataFrame(rows)

    def differences(self) -> pd.DataFrame:
        rows, medians = [], self.medians
        for axis, name in enumerate(self.model.free):
            for first, second in itertools.combinations(range(len(self.groups)), 2):
                gap, mu_gap = (it[:, :, second, axis] - it[:, :, first, axis] for it in (medians, self.mu))
                low, middle, high = np.quantile(gap, [ENDS[0], 0.5, ENDS[1]], method="inverted_cdf")
                rows.append(
                    {"agent": self.model.label, "parameter": name, "group": self.groups[second]}
                    | {"minus": self.groups[first], "difference": middle, "low": low, "high": high}
                    | {"mu_difference": mu_gap.mean(), "probability_greater": (np.where(gap, gap, mu_gap) > 0).mean()}
                )
        return pd.DataFrame(rows)

    def population_draws(self) -> pd.DataFrame:
        """Return a row for each draw, group and parameter."""
        chain, draw, group, axis = np.indices(self.mu.shape).reshape(4, -1)
        table = pd.DataFrame({"agent": self.model.label, "parameter": np.array(list(self.model.free))[axis]})
        if self.groups:
            table["group"] = np.array(self.groups)[group]
        numbers = {"mu": self.mu.ravel(), "sigma": self.sigma.ravel(), "median_person": self.medians.ravel()}
        return table.assign(chain=chain, draw=draw, **numbers)

    def for_arviz(self, others: dict[str, dict[str, Floats]]) -> Any:
        """`others` has further variables, each with the draws of its entries by name."""
        with checks.needing_extra("bayes", "ArviZ"):
            import arviz
            import xarray

        pairs = list(itertools.combinations(range(len(self.groups)), 2))
        variables, medians = {}, self.medians
        for axis, name in enumerate(self.model.free):
            variables[name] = ("chain", "draw", "subject"), self.values[..., axis]
            for part, draws in (("mu", self.mu), ("sigma", self.sigma), ("median_person", medians)):
                variables[f"{name}_{part}"] = ("chain", "draw", "group"), draws[..., axis]
            if pairs:
                gaps = [medians[:, :, second, axis] - medians[:, :, first, axis] for first, second in pairs]
                variables[f"{name}_difference"] = ("chain", "draw", "pair"), np.stack(gaps, axis=-1)
        labels = {"chain": range(self.mu.shape[0]), "draw": range(self.mu.shape[1]), "subject": self.subjects}
        if pairs:
            labels |= {"group": self.groups, "pair": [f"{self.groups[b]} - {self.groups[a]}" for a, b in pairs]}
        for name, own in others.items():
            variables[name] = ("chain", "draw", f"{name}_of"), np.stack(list(own.values()), axis=-1)
            labels[f"{name}_of"] = list(own)
        dataset = xarray.Dataset(variables, labels)
        # ArviZ 1.0, which needs Python 3.12, has replaced InferenceData by xarray's DataTree.
        convert = getattr(arviz, "convert_to_datatree", None) or arviz.convert_to_inference_data
        return convert(dataset if pairs else dataset.squeeze("group"))


def mean_of(span: Range, draws: Floats) -> Floats:
    """Return the mean over chains and draws. A few draws would sway that of an open range, so it gets its median."""
    if span.is_open:
        return np.asarray(np.median(draws, axis=(0, 1)))
    return np.asarray(1 / (1 / draws).mean(axis=(0, 1)) if span.scale == RECIPROCAL else draws.mean(axis=(0, 1)))
