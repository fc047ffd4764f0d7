"""Fitting agents to people's choices."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from wishful_gym.fitting import estimating, regressors
from wishful_gym.fitting.binding import trials_for
from wishful_gym.fitting.estimates import Settings
from wishful_gym.fitting.models import Agents, Free, Model, models_for
from wishful_gym.fitting.result import Fit
from wishful_gym.output import folders
from wishful_gym.output.messages import now_and_then, say
from wishful_gym.storage import PathLike
from wishful_gym.trials.description import described
from wishful_gym.trials.groups import Worlds
from wishful_gym.trials.sheet import Source
from wishful_gym.trials.trials import Trials


def fit(
    trials: Source | Trials,
    agents: Agents,
    *,
    method: str = "maximum_likelihood",
    fixed: Mapping[str, Any] | None = None,
    free: Free = (),
    priors: Mapping[str, tuple[float, ...]] | None = None,
    env: Worlds = None,
    task: PathLike | None = None,
    starts: int = 10,
    most_draws: int = 10_000,
    held_out: float = 0.3,
    tables: bool | str | Sequence[str] = False,
    seed: int = 0,
    out: PathLike | None = None,
    progress: Callable[[float], None] | None = None,
    show: Callable[[Trials], object] = say,
    **description: Any,
) -> Fit:
    """Fit agents to participants' choices, and compare them.

    Args:
        trials: a file, a folder, a list of them, or a DataFrame, with a row for each trial.
        agents: classes, names, or calls such as "QLearning(negative_learning_rate=free)".
        method: "maximum_likelihood" fits each participant alone. "hierarchical" samples the posterior of all together.
        fixed: values for parameters, in every agent that has them.
        free: further parameters to estimate, as names or as {name: (low, high)}.
        priors: {name: (mean, sd, spread)}, for mu ~ N(mean, sd) and sigma ~ half-N(0, spread). By default (0, 1, 1).
        env: the world that was played, or a dict with one for each group. A planner's is `JobMarket-v0` by default.
        task: a TOML file that says what the trials mean.
        starts: the effort of the search for a maximum, which climbs from at most so many points.
        most_draws: how many draws each of four chains may make before a hierarchical fit gives up on converging.
        held_out: the last part of each participant's choices, which a second fit must predict. 0 skips that.
        tables: the learner's tables to add to `Fit.trials`, by name, or True for all.
        out: a folder for the tables and a report page.
        progress: what is told the share of the work that is done. By default a long fit prints a line now and then.
        show: what is given the trials as they were understood, before any fitting. By default they are printed.
        description: what the trials mean, in the keywords of `read_trials`, such as `group="diagnosis"`.
    """
    data = trials_for(agents, trials, described(task, description, fit.__kwdefaults__ or ()), env)
    show(data)
    models = models_for(agents, fixed or {}, free, data.worlds)
    settings = estimating.settings_for(models, method, starts, held_out, seed, priors or {}, most_draws)
    likelihoods = estimating.likelihoods_for(data, models, settings)
    tables = [tables] if isinstance(tables, str) else tables
    regressors.check_tables(likelihoods, tables)
    with nullcontext() if out is None else folders.claim(out, "fit", _spec(data, models, settings)) as folder:
        fits = estimating.estimate_all(likelihoods, settings, progress or now_and_then("Fitting"))
        result = Fit(data, fits, settings, tables)
        estimating.warn_of_unconverged(fits)
        if folder:
            from wishful_gym.fitting.fit_report import write_fit

            write_fit(result, fits, folder)
    return result


def _spec(data: Trials, models: list[Model], settings: Settings) -> dict[str, Any]:
    digest = hashlib.sha256()
    for subject, choices in data.by_subject.items():
        digest.update(subject.encode() + b"".join(choices[name].tobytes() for name in choices.dtype.names or ()))
    digest.update(data.shown.tobytes())
    for world in data.worlds:
        digest.update(folders.to_json(world.mdp).encode() if world.has_mdp else b"")
    spec = {"data": str(data), "digest": digest.hexdigest(), "agents": estimating.spec_of(models)}
    # A larger most_draws goes on with the same job, and may replace its results.
    sampling = {"method": settings.method, "priors": settings.priors} if settings.method == "hierarchical" else {}
    return spec | {"starts": settings.starts, "held_out": settings.held_out, "seed": settings.seed} | sampling
