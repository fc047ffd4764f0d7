"""Fitting agents to people's choices."""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from wishful_gym.catalog.loading import one_call
from wishful_gym.core.flags import naming_keywords
from wishful_gym.core.storage import PathLike
from wishful_gym.fitting import estimating
from wishful_gym.fitting.bayes.evidence import Settings
from wishful_gym.fitting.checking import regressors
from wishful_gym.fitting.estimating import KeptFits
from wishful_gym.fitting.likelihood.formulas import columns_in
from wishful_gym.fitting.likelihood.models import Agents, Free, Model, effects_for, models_for, parse_agents
from wishful_gym.fitting.likelihood.resolving import trials_for
from wishful_gym.fitting.result import Fit
from wishful_gym.output import folders
from wishful_gym.output.messages import now_and_then, say
from wishful_gym.simulation.result import Result
from wishful_gym.trials.io.description import described
from wishful_gym.trials.io.sheet import Source
from wishful_gym.trials.reading.worlds import Worlds
from wishful_gym.trials.trials import Trials


@naming_keywords()
def fit(
    trials: Source | Trials | Result,
    agents: Agents,
    *,
    method: str | None = None,
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
    priors: Mapping[str, tuple[float, ...]] | None = None,
    effects: Mapping[str, str] | None = None,
    people: Source | None = None,
    correlated: bool = False,
    env: Worlds = None,
    task: PathLike | None = None,
    starts: int = 10,
    most_draws: int = 10_000,
    held_out: float = 0.3,
    tables: bool | str | Sequence[str] = False,
    seed: int = 0,
    out: PathLike | None = None,
    reuse: bool = False,
    fresh: bool = False,
    progress: Callable[[float], None] | None = None,
    show: Callable[[Trials], object] = say,
    **description: Any,
) -> Fit:
    """Fit agents to participants' choices, and compare them.

    Args:
        trials: a file, a folder, a list of them, or a DataFrame, with a row for each trial. Or the result of
            `read_trials`, or of `simulate(record=True)`.
        agents: classes, names, or calls such as "QLearning(negative_learning_rate=free)".
        method: "maximum_likelihood" fits each participant alone. "hierarchical" samples the posterior of all together.
            The default is the first, unless there are `effects` or `correlated`.
        fixed: values for parameters, in every agent that has them.
        free: further parameters to estimate, as names or as {name: (low, high)}.
        priors: {name: (mean, sd, spread)}, for mu ~ N(mean, sd) and sigma ~ half-N(0, spread). By default (0, 1, 1).
        effects: {name: formula}, for what a parameter depends on, such as "age + diagnosis * drug".
        people: a file or a DataFrame with a row for each person, whose columns the formulas may name.
        correlated: estimate how people's parameters and their effects within people are correlated.
        env: the world that was played, or a dict with one for each group. A planner's is `JobMarket-v0` by default.
        task: a TOML file that says what the trials mean.
        starts: the effort of the search for a maximum, which climbs from at most so many points.
        most_draws: how many draws each of four chains may make before a hierarchical fit gives up on converging.
        held_out: the last part of each participant's choices, which the earlier ones must predict. 0 skips that.
        tables: the learner's tables to add to `Fit.trials`, by name, or True for all.
        out: a folder for the tables and a report page. A run that is interrupted keeps its finished fits there.
        reuse: go on with an interrupted run's fits of your own agents, whose code has not changed since.
        fresh: replace whatever results the folder holds, and fit everything again unless `reuse` is given too.
        progress: what is told the share of the work that is done. By default a long fit prints a line now and then.
        show: what is given the trials as they were understood, before any fitting. By default they are printed.
        description: what the trials mean, in the keywords of `read_trials`, such as `group="diagnosis"`.
    """
    if correlated not in (False, True):
        raise TypeError(f"correlated must be True or False, not {correlated!r}")
    with one_call():
        parsed = parse_agents(agents)
        formulas = effects_for(parsed, {} if effects is None else effects)
        said = described(task, description, inspect.signature(fit).parameters)
        data = trials_for(parsed, trials, said, env, columns_in(*formulas), people)
    show(data)
    models = models_for(parsed, fixed or {}, free, data, formulas, correlated)
    for model in models:
        model.check_defaults(data)
    settings = estimating.settings_for(models, method, starts, held_out, seed, priors or {}, most_draws)
    prepared = estimating.prepare(data, models, settings)
    tables = [tables] if isinstance(tables, str) else tables
    regressors.check_tables([it.likelihood for it in prepared], tables)
    progress = progress or now_and_then("Fitting")
    if out is None:
        result = Fit(data, estimating.estimate_all(prepared, progress), settings, tables)
        estimating.warn(result.warnings)
        return result

    from wishful_gym.fitting.report.fit_page import write_fit

    digest = _digest(data)
    with folders.reserve(out, "fit", _spec(data, digest, models, settings), fresh) as folder:
        kept = KeptFits(folder.unfinished, digest, fresh and not reuse)
        if not (reuse or fresh):
            kept.ask_about_own_code(prepared)
        fits = estimating.estimate_all(prepared, progress, kept.estimate)
        result = Fit(data, fits, settings, tables)
        estimating.warn(result.warnings)
        try:
            folder.write(lambda draft: write_fit(result, fits, draft), is_final=result.converged)
            result.folder = folder.folder
        except FileExistsError:
            raise
        except Exception as error:  # the fit may have taken hours, and is worth more than its report
            estimating.warn([f"NOT SAVED: writing to {out} failed with {error!r}. The finished fits are kept there."])
    return result


def _digest(data: Trials) -> str:
    digest = hashlib.sha256()
    for subject, choices in data.by_subject.items():
        digest.update(subject.encode() + b"".join(choices[name].tobytes() for name in choices.dtype.names or ()))
    digest.update(data.shown.tobytes() + repr(data.grouped).encode())
    digest.update(data.covariates.to_csv().encode() if data.covariates.size else b"")
    for world in data.worlds:
        known = [world.mdp if world.has_mdp else None, world.reward_values, world.reward_range, repr(world.layout)]
        digest.update(folders.to_json(known).encode())
    return digest.hexdigest()


def _spec(data: Trials, digest: str, models: list[Model], settings: Settings) -> dict[str, object]:
    spec = {"data": str(data), "digest": digest, "agents": estimating.spec_of(models), **asdict(settings)}
    del spec["most_draws"]  # a larger one goes on with the same job
    return spec
