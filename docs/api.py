"""Rewrite api.md from the package's docstrings. A test fails if the two differ."""

import functools
import inspect
import re
from pathlib import Path

import wishful_gym as wg
from wishful_gym.benchmarking.result import Benchmark
from wishful_gym.catalog.worlds import world_spec
from wishful_gym.fitting.likelihood.resolving import LogLikelihood
from wishful_gym.fitting.recovery import Recovery
from wishful_gym.fitting.result import Fit
from wishful_gym.mdp.induction import Solution
from wishful_gym.simulation.exact import Searched
from wishful_gym.simulation.result import Result
from wishful_gym.trials.trials import Trials

HEADING = "# API reference\n\nMade from the docstrings by `python docs/api.py`. `wg` is `import wishful_gym as wg`.\n"
MEMBERS = {
    wg.MDP: ["from_env", "from_lists", "transitions", "rewards", "lasting"],
    wg.Task: [
        "prepare",
        "begin",
        "move",
        "unoffered",
        "as_mdp",
        "revealed",
        "oracle_reward",
        "signature",
        "draw",
        "instructions",
        "screen",
    ],
    wg.TableTask: ["follow"],
    wg.Study: ["load", "save", "simulate", "spread"],
    wg.agents.Agent: [
        *("act", "step", "action_probabilities", "predict", "forget", "parameters", "save", "load"),
        *("prepare", "mdp", "rng"),
    ],
    wg.agents.BasePlanner: ["plan"],
    wg.agents.Learner: ["begin", "probabilities", "update", "information", "frozen"],
    wg.agents.Planner: ["table", "action_values"],
    wg.agents.RandomUtility: ["mutual_information", "on_described"],
    Solution: ["policy"],
    Result: ["mean", "standard_error", "interval", "trials"],
    Trials: ["steps", "table", "summary"],
    Searched: ["mean", "standard_error"],
    Fit: [
        *("verdict", "comparison", "group", "table", "trials", "probabilities", "log_evidence", "population"),
        *("differences", "converged", "warnings", "posteriors", "posterior", "simulate", "signatures", "recover"),
    ],
    LogLikelihood: ["__call__"],
    Recovery: ["summary"],
    Benchmark: ["summary", "skills", "tasks", "ranking", "profile", "signature"],
}


def call(name, thing):
    def spelt(one):
        default = "..." if len(text := repr(one.default)) > 24 else text
        stars = "**" * (one.kind is one.VAR_KEYWORD) + "*" * (one.kind is one.VAR_POSITIONAL)
        return stars + one.name + ("" if one.default is one.empty else f"={default}")

    listed = [one for one in inspect.signature(thing).parameters.values() if one.name != "self"]
    by_keyword = [spelt(one) for one in listed if one.kind >= one.KEYWORD_ONLY]
    star = ["*"] * any(one.kind is one.KEYWORD_ONLY for one in listed)
    return f"{name}({', '.join([spelt(one) for one in listed if one.kind < one.KEYWORD_ONLY] + star + by_keyword)})"


def prose(thing):
    """Return a docstring as Markdown. An agent also lists the arguments of the family that it belongs to."""
    text, _, arguments = inspect.getdoc(thing).partition("\n\nArgs:\n")
    if not arguments and isinstance(thing, type) and thing.__base__.__name__ in ("ChoiceRule", "Bandit"):
        arguments = inspect.getdoc(thing.__base__).partition("\n\nArgs:\n")[2]
    if isinstance(thing, type) and thing.__base__.__name__ == "Searcher":
        arguments += "\n" + inspect.getdoc(thing.__base__).partition("\n\nArgs:\n")[2]
    arguments = re.sub(r"(?m)^    (\w+(?:, \w+)*):", r"- `\1`:", arguments).replace("\n        ", "\n  ")
    return re.sub(r"(?m)^## (.*)", r"**\1.**", text) + f"\n\n{arguments}" * bool(arguments)


def members(kind):
    for name in MEMBERS.get(kind, []):
        member = getattr(kind, name)
        is_value = isinstance(member, property | functools.cached_property)
        yield f"- `.{name if is_value else call(name, member)}`: {' '.join(inspect.getdoc(member).split())}"


def fields(kind):
    for name, note in re.findall(r'(?m)^    ([a-z]\w*): .*\n    """(.*)"""', inspect.getsource(kind)):
        yield f"- `.{name}`: {note}"


def entry(name, thing, is_result=False):
    listed = [*(fields(thing) if is_result else ()), *members(thing)]
    parts = [f"### `{name}`", "" if is_result else f"`{call(name, thing)}`", prose(thing), "\n".join(listed)]
    return "\n\n".join(filter(None, parts)) + "\n"


def drawing_entry(kind):
    """Return one of the classes that `Task.draw` deals in. Their declarations say more than their docstrings."""
    source = re.split(r"\n    def (?:add|__post_init__)\(", inspect.getsource(kind))[0].rstrip()
    return f"### `{kind.__name__}`\n\nThis is `wg.{kind.__name__}`.\n\n```text\n{source}\n```\n"


def reference():
    functions = {f"wg.{name}": getattr(wg, name) for name in dir(wg) if callable(getattr(wg, name))}
    drawing = (wg.Past, wg.Timeline, wg.Bead, wg.Curves, wg.Screen, wg.Option)
    functions = {name: thing for name, thing in functions.items() if thing not in drawing}
    functions |= {f"wg.zoo.{name}": getattr(wg.zoo, name) for name in ("load", "settings")}
    functions |= {
        f"wg.plots.{name}": getattr(wg.plots, name)
        for name in ("lines", "heat_map", "policy", "beliefs", "signature", "frontier", "power")
    }
    sections = {
        "Worlds": [entry(name, world_spec(name).entry_point) for name in wg.WORLDS],
        "Functions": [entry(*pair) for pair in functions.items()],
        "`wishful_gym.agents`": [entry(name, getattr(wg.agents, name)) for name in wg.agents.__all__],
        "Drawing": [drawing_entry(kind) for kind in drawing],
        "Results": [
            entry(kind.__name__, kind, is_result=True)
            for kind in (Solution, Result, Searched, Trials, Fit, Recovery, LogLikelihood, Benchmark)
        ],
    }
    return "\n".join([HEADING, *(f"## {title}\n\n" + "\n".join(entries) for title, entries in sections.items())])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
