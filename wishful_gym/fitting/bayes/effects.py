"""What a posterior says of effects and of correlations. Draws have the axes (chain, draw)."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from wishful_gym.core.checks import Floats
from wishful_gym.fitting.bayes.posterior import ENDS, Posterior, values_at

Named = tuple[dict[str, str], Floats]  # the columns that name a quantity, and its draws


def effects_in(posterior: Posterior) -> Iterator[tuple[Named, dict[str, object]]]:
    """Yield each effect on x, which is a contrast between median people, and the rest of its row."""
    design, model = posterior.design, posterior.model
    for name, terms in model.effects.items():
        for term, (number, labels) in itertools.product(terms, enumerate(posterior.labels)):
            columns, axis = [design.columns[it] for it in term], design.parameters.index(name)
            per = ", ".join(f"{it.sd:.4g} of {it.name}" for it in columns if not it.levels)
            for _, title, places, signs in design.contrasts({name: [term]}):
                x = posterior.median_x(number, places)
                spreads = signs @ design.loadings(design.coefficients, places)[..., axis] @ posterior.roots[number]
                sigma = np.linalg.norm(spreads, axis=-1).mean() if all(it.is_within for it in columns) else np.nan
                change, low, high = np.quantile(values_at(model, x)[..., axis] @ signs, [0.5, *ENDS])
                rest = {"sigma": sigma, "change": change, "change_low": low, "change_high": high, "per": per}
                yield (labels | {"parameter": name, "term": title}, x[..., axis] @ signs), rest


def effects_table(posterior: Posterior) -> pd.DataFrame:
    rows = [_row(*it) | {"probability_above_zero": (it[1] > 0).mean()} | rest for it, rest in effects_in(posterior)]
    return pd.DataFrame(rows)


def correlations_in(posterior: Posterior) -> Iterator[Named]:
    """Yield the names and the draws of each pair of coefficients, and of each parameter in two levels of a factor."""
    design = posterior.design
    named = zip(map(design.name_of, design.coefficients), np.eye(len(design.coefficients)), strict=True)
    pairs = list(itertools.combinations(named, 2))
    for axis, codes in (it for it in design.coefficients if len(it.codes) == 1):
        if len((column := design.columns[codes[0][0]]).levels) == 2:
            weights = design.loadings(design.coefficients, pd.DataFrame({codes[0][0]: column.levels}))[..., axis]
            first, second = (f"{design.parameters[axis]} at {column.name} {level}" for level in column.levels)
            pairs.append(((first, weights[0]), (second, weights[1])))
    for labels, root in zip(posterior.labels, posterior.roots, strict=True):
        for (first, of_first), (second, of_second) in pairs:
            one, other = of_first @ root, of_second @ root
            sizes = np.linalg.norm(one, axis=-1) * np.linalg.norm(other, axis=-1)
            yield labels | {"first": first, "second": second}, (one * other).sum(axis=-1) / sizes


def correlations_table(posterior: Posterior) -> pd.DataFrame:
    return pd.DataFrame([_row(*it) for it in correlations_in(posterior)])


def arviz_variables(posterior: Posterior) -> dict[str, dict[str, Floats]]:
    """Return the draws of each effect and of each correlation, by name."""
    correlations = correlations_in(posterior) if posterior.model.correlated else ()
    kinds = {"effect": [it for it, _ in effects_in(posterior)], "correlation": list(correlations)}
    return {
        kind: {", ".join(it for key, it in names.items() if key != "agent"): draws for names, draws in own}
        for kind, own in kinds.items()
        if own
    }


def _row(names: dict[str, str], draws: Floats) -> dict[str, object]:
    low, high = np.quantile(draws, ENDS)
    return {**names, "estimate": draws.mean(), "low": low, "high": high}
