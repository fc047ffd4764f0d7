"""The draws of a hierarchical fit, as tables and in ArviZ's form."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from wishful_gym import checks
from wishful_gym.checks import Floats
from wishful_gym.fitting.convergence import Diagnosis, diagnose
from wishful_gym.fitting.models import Model
from wishful_gym.fitting.ranges import RECIPROCAL, Box, Range
from wishful_gym.fitting.sampler import Prior
from wishful_gym.fitting.surface import Found

ENDS = (0.025, 0.975)


def values_at(model: Model, x: Floats) -> Floats:
    """Return the parameters' values, given their x along the last axis."""
    return Box(model.free.values())(ndtr(x).reshape(-1, x.shape[-1])).reshape(x.shape)


@dataclass(frozen=True)
class Posterior:
    """Each array's axes are the chain, the draw, the group or the entry of `by_subject`, and the parameter."""

    model: Model
    priors: list[Prior]
    groups: list[str]
    """Empty if there is one population."""
    subjects: list[str]
    mu: Floats
    sigma: Floats
    values: Floats
    log_evidence: "pd.Series[float]"
    diagnosis: Diagnosis
    held_out_diagnosis: Diagnosis | None

    @property
    def medians(self) -> Floats:
        """The parameters of each group's median person."""
        return values_at(self.model, self.mu)

    def assumptions(self) -> list[str]:
        spans = zip(self.model.free.items(), self.priors, strict=True)
        return [f"{name} ranges from {span}. Its prior is {prior_in_words(span, it)}." for (name, span), it in spans]

    def people(self) -> list[Found]:
        spans = self.model.free
        means = np.array([mean_of(span, self.values[..., axis]) for axis, span in enumerate(spans.values())]).T
        lows, highs = np.quantile(self.values, ENDS, axis=(0, 1), method="inverted_cdf")
        found = []
        for mean, low, high in zip(means, lows, highs, strict=True):
            columns: dict[str, Any] = {}
            for axis, name in enumerate(spans):
                columns |= {name: mean[axis], f"{name}_low": low[axis], f"{name}_high": high[axis]}
            found.append(Found(self.model.named(mean), columns))
        return found

    def population(self) -> pd.DataFrame:
        rows, medians = [], self.medians
        for axis, (name, span) in enumerate(self.model.free.items()):
            for number, group in enumerate(self.groups or [None]):
                mu, sigma, median = (draws[:, :, number, axis] for draws in (self.mu, self.sigma, medians))
                low, high = np.quantile(median, ENDS, method="inverted_cdf")
                r_hats, sizes = zip(diagnose(mu), diagnose(sigma), strict=True)
                names = {"agent": self.model.label, "parameter": name} | ({"group": group} if group else {})
                typical = {"median_person": float(mean_of(span, median)), "low": low, "high": high}
                normal = {"mu": mu.mean(), "mu_sd": mu.std(), "sigma": sigma.mean(), "sigma_sd": sigma.std()}
                model = {"range": str(span), "prior": prior_in_words(span, self.priors[axis])}
                rows.append(names | typical | normal | {"r_hat": max(r_hats), "ess": round(min(sizes))} | model)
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
                    | {"mu_difference": mu_gap.mean(), "probability_greater": (mu_gap > 0).mean()}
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

    def for_arviz(self) -> Any:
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
        dataset = xarray.Dataset(variables, labels)
        # ArviZ 1.0, which needs Python 3.12, has replaced InferenceData by xarray's DataTree.
        convert = getattr(arviz, "convert_to_datatree", None) or arviz.convert_to_inference_data
        return convert(dataset if pairs else dataset.squeeze("group"))


def mean_of(span: Range, draws: Floats) -> Floats:
    """Return the mean over chains and draws. A temperature's can be infinite, so its inverse is averaged."""
    return np.asarray(1 / (1 / draws).mean(axis=(0, 1)) if span.scale == RECIPROCAL else draws.mean(axis=(0, 1)))


def prior_in_words(span: Range, prior: Prior) -> str:
    """Say what the prior means in the parameter's own units, too."""
    low, high = (span.at(float(ndtr(prior.mean + sds * prior.sd))) for sds in (-1.96, 1.96))
    normals = f"mu ~ N({prior.mean:g}, {prior.sd:g}) and sigma ~ half-N(0, {prior.spread:g})"
    return f"{normals}, which puts the median person at {low:.3g} to {high:.3g}"
