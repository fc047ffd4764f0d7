"""Fitting several models by the method that was asked for."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from wishful_gym import compiled
from wishful_gym.core import checks, storage
from wishful_gym.fitting.bayes import hierarchical, populations
from wishful_gym.fitting.bayes.convergence import Diagnosis
from wishful_gym.fitting.bayes.design import Design
from wishful_gym.fitting.bayes.evidence import METHODS, Evidence, Settings
from wishful_gym.fitting.bayes.hierarchy import Prior
from wishful_gym.fitting.bayes.posterior import Posterior
from wishful_gym.fitting.bayes.sampler import Draws
from wishful_gym.fitting.estimates import Estimates
from wishful_gym.fitting.likelihood.models import Model, PointEstimate
from wishful_gym.fitting.likelihood.resolving import likelihood_of
from wishful_gym.fitting.mle import intervals, search
from wishful_gym.output import folders
from wishful_gym.output.messages import Progress, printable
from wishful_gym.trials.trials import Trials

Priors = Mapping[str, tuple[float, ...]]
KIND = "finished fit"


def settings_for(
    models: list[Model], method: str | None, starts: int, held_out: float, seed: int, priors: Priors, most_draws: int
) -> Settings:
    if not isinstance(priors, Mapping):
        raise TypeError(f"priors must be a dict of the form {{name: (mean, sd, spread)}}, not {priors!r}")
    free = {name: None for model in models for name in model.free}
    needs_sampling = any(model.effects or model.correlated for model in models)
    if needs_sampling and method == METHODS[0]:
        raise ValueError("effects and correlations need the hierarchical method: leave out --method")
    return Settings(
        method=checks.one_of("method", METHODS[needs_sampling] if method is None else method, METHODS),
        starts=checks.whole("starts", starts, 1, 10_000),
        held_out=checks.number("held_out", held_out, 0, 0.9),
        seed=checks.whole("seed", seed),
        priors={checks.one_of("free parameter", name, free): _prior(name, given) for name, given in priors.items()},
        most_draws=checks.whole("most_draws", most_draws, 20, 10_000_000),
    )


def _prior(name: str, given: object) -> Prior:
    if not isinstance(given, tuple | list | np.ndarray) or len(given) not in (2, 3):
        raise ValueError(f"the prior of {name} must be (mean, sd) or (mean, sd, spread), not {given!r}")
    prior = Prior(*checks.floats(f"the prior of {name}", given).tolist())
    checks.number(f"the prior mean of {name}, which is on the scale of a standard normal,", prior.mean, -6, 6)
    checks.number(f"the prior sd of {name}", prior.sd, 1e-3, 10)
    checks.number(f"the prior spread of {name}", prior.spread, 1e-3, 10)
    return prior


def prepare(data: Trials, models: list[Model], settings: Settings) -> list[Evidence]:
    """Return what each model is fitted from. Whatever cannot be fitted is refused here, before any fit starts."""
    if settings.method == "hierarchical":
        populations.check_sizes(data)
    prepared = [Evidence(likelihood_of(model, data), settings, Design(model, data)) for model in models]
    for evidence in filter(_is_sampled, prepared):
        hierarchical.check(evidence)
    return prepared


def estimate(evidence: Evidence, progress: Progress) -> Estimates:
    if _is_sampled(evidence):
        posterior = hierarchical.sample_posterior(evidence, progress)
        return Estimates(evidence, posterior.people(), posterior)
    starts, seed = evidence.settings.starts, evidence.settings.seed
    return Estimates(evidence, search.fit_each(evidence.likelihood, starts, seed, progress))


def _is_sampled(evidence: Evidence) -> bool:
    return evidence.settings.method == "hierarchical" and bool(evidence.likelihood.model.free)


def estimate_all(
    prepared: list[Evidence], progress: Progress, estimate: Callable[[Evidence, Progress], Estimates] = estimate
) -> list[Estimates]:
    fits: list[Estimates] = []
    for evidence in prepared:
        fits.append(estimate(evidence, lambda done: progress((len(fits) + done) / len(prepared))))
    progress(1.0)
    return fits


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        logging.getLogger("wishful_gym").warning(printable(warning))


def table_of(fits: list[Estimates]) -> pd.DataFrame:
    table = pd.concat([fit.table for fit in fits], ignore_index=True)
    flags = [name for name in (*intervals.FLAGS, "indistinguishable") if name in table]
    return pd.concat([table.drop(columns=flags), table[flags].fillna("")], axis=1)


def spec_of(models: list[Model]) -> dict[str, object]:
    return {
        model.label: {"fixed": model.fixed, "free": {name: str(span) for name, span in model.free.items()}}
        | {key: it for key, it in (("effects", model.effects), ("correlated", model.correlated)) if it}
        for model in models
    }


class KeptFits:
    """A fit is known by its data, its model, its settings and this package's source, but not by a user's code."""

    def __init__(self, folder: Path, data_digest: str, fresh: bool) -> None:
        self._folder, self._data_digest = folder, data_digest
        if fresh:  # at once, or after another interruption they would pass for this run's
            shutil.rmtree(folder, ignore_errors=True)

    def ask_about_own_code(self, prepared: list[Evidence]) -> None:
        for evidence in prepared:
            if not compiled.is_ours(evidence.likelihood.model.kind) and self._path(evidence).exists():
                raise ValueError(
                    f"an interrupted run left a finished fit of your own {evidence.likelihood.model.label}."
                    " Pass --reuse if its code has not changed since, or else --fresh"
                )

    def estimate(self, evidence: Evidence, progress: Progress) -> Estimates:
        path = self._path(evidence)
        if path.exists():
            return _load(path, evidence)
        fit = estimate(evidence, progress)
        scores = ["log_evidence", "held_out"] + ["population_draws"] * bool(evidence.likelihood.model.free)
        content: dict[str, object] = {"found": fit.found, "scores": {name: getattr(evidence, name) for name in scores}}
        if sampled := fit.posterior:
            content |= {"draws": sampled.draws, "diagnosis": sampled.diagnosis}
        storage.write_archive(path, KIND, content)
        return fit

    def _path(self, evidence: Evidence) -> Path:
        model = [evidence.likelihood.model.kind, spec_of([evidence.likelihood.model])]
        key = folders.to_json([self._data_digest, model, asdict(evidence.settings), storage.source_digest()])
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.npz"


def _load(path: Path, evidence: Evidence) -> Estimates:
    content, posterior = storage.read_archive(path, KIND), None
    vars(evidence).update(content["scores"])  # which are cached properties
    if "draws" in content:
        posterior = Posterior(evidence, [Draws(*it) for it in content["draws"]], Diagnosis(*content["diagnosis"]))
    return Estimates(evidence, [PointEstimate(*it) for it in content["found"]], posterior)
