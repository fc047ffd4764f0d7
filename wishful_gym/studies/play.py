"""A person plays a world, in the terminal or in a browser, and is ranked among the agents."""

import tempfile
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import pandas as pd

from wishful_gym import compiled, zoo
from wishful_gym.agents import GENERAL_LEARNERS, Learner, Planner, UniformRandom
from wishful_gym.catalog.agents import AGENTS
from wishful_gym.catalog.calls import parse_call
from wishful_gym.catalog.worlds import world_id, world_spec
from wishful_gym.core import checks
from wishful_gym.core.fields import parameters_of
from wishful_gym.envs.single import TaskEnv
from wishful_gym.mdp.policy import evaluate
from wishful_gym.output.messages import printable
from wishful_gym.output.tables import write_csv
from wishful_gym.simulation.exact import ceiling
from wishful_gym.simulation.sampled import simulate
from wishful_gym.studies.participant import Participant, as_trial_file
from wishful_gym.studies.store import export
from wishful_gym.studies.study import Block, Study
from wishful_gym.worlds.screens import Option, Screen
from wishful_gym.worlds.steps import world_call
from wishful_gym.worlds.world import World

MOST_HUMAN_STEPS = 500  # a longer default length is meant for machines
HUMAN_STEPS = 50  # and becomes this
EXIT = ("x", "exit")
OPTIMUM = "the optimum"
Save = Callable[[pd.DataFrame], None]
Show = Callable[[str], object]


def play(
    world: str,
    out: Path,
    subject: str,
    episodes: int,
    seed: int | None,
    ask: Callable[[str], str] = input,
    show: Show = print,
    browser: bool = False,
) -> pd.DataFrame | None:
    """Play, saving the trial file after every choice. Return the player's return beside the agents', if any."""
    name, keywords = parse_call(world)
    spec = world_spec(name)
    name, task = world_id(name, spec), getattr(spec.entry_point, "task_class", None)
    if task is None:
        raise ValueError(f"{name} is not one of our worlds or a Task, so it cannot be played here")
    if (steps := parameters_of(task).get("steps")) and spec.kwargs.get("steps", steps.default) > MOST_HUMAN_STEPS:
        keywords.setdefault("steps", HUMAN_STEPS)
    env: Any = gym.make(spec, **keywords)
    if out.exists():
        raise FileExistsError(f"{out} already exists: choose another file")
    block = Block(world=world_call(env.world), episodes=checks.whole("episodes", episodes, 1, 10_000))
    about = {
        "title": name,
        "consent": f"Your choices will be saved in {out}.",
        "id_parameter": "",
        "most_participants": 1,
    }
    study = Study.model_construct(blocks=[block], **about)  # type: ignore[arg-type]
    vars(study)["envs"] = {block.world: env}  # which need not be registered, as a study file's must
    saved: list[pd.DataFrame] = []

    def save(trials: pd.DataFrame) -> None:
        saved[:] = [trials.assign(subject=subject)]
        write_csv(saved[0], out)

    with suppress(EOFError, KeyboardInterrupt), _compiling_rivals(env):
        seed = None if seed is None else checks.whole("seed", seed, 0, 2**63 - 1)
        if browser:
            _in_browser(study, seed, save, show)
        else:
            _in_terminal(study, seed, save, ask, show)
    if not saved:
        return None
    show("\nYour choices are saved. Now the agents play.")
    return ranking(saved[0], env)


def _in_browser(study: Study, seed: int | None, save: Save, show: Show) -> None:
    from wishful_gym.studies import server

    def on_choice() -> bool:
        save(trials := export(data))
        return bool(trials["finished"].all())

    def announce(address: str) -> None:
        show(f"Play at {address} and press Ctrl-C here to stop early.")
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    with (
        tempfile.TemporaryDirectory() as folder,
        server.opened(study, data := Path(folder, "data"), seed) as experiment,
    ):
        server.serve(server.Site(experiment, on_choice), "127.0.0.1", 0, announce)


def _in_terminal(study: Study, seed: int | None, save: Save, ask: Callable[[str], str], show: Show) -> None:
    participant, rows = Participant(study, 0, seed), []
    show(printable(participant.instructions))
    while options := (screen := participant.look()).options:
        show(as_text(screen, participant.notice))
        start, action = time.monotonic(), _asked(options, ask, show)
        rows.append({"subject": 1, **participant.take(action)._asdict(), "response_time": time.monotonic() - start})
        save(as_trial_file(pd.DataFrame(rows).round({"response_time": 3}), study.columns()))
    show(printable(f"\n{screen.outcome}\n{screen.total}"))


def as_text(screen: Screen, notice: str = "") -> str:
    lines = [screen.outcome, notice, f"{screen.heading}   {screen.total}", *screen.facts]
    lines.append("".join(f"[{tile}]" for tile in screen.tiles))
    for option in (it for it in screen.options if it.details or it.odds):
        lines += [f"{option.name}:", *(f"    {detail}" for detail in option.details)]
        lines += [f"    {chance:6.1%} {'#' * round(20 * chance):<20} {outcome}" for outcome, chance in option.odds]
    return printable("\n" + "\n".join(filter(None, lines)))


def _asked(options: Sequence[Option], ask: Callable[[str], str], show: Show) -> int:
    menu = printable("  ".join(f"[{it.action}] {it.name}" for it in options))
    while (answer := ask(f"{menu}  [x] exit > ").strip().casefold()) not in EXIT:
        matches = _meant(answer, options)
        if len(matches) == 1:
            return matches[0]
        show("Type an action's number or the start of a word in its name.")
    raise EOFError


def _meant(answer: str, options: Sequence[Option]) -> list[int]:
    """Return the actions with this number, or else this name, or else this word, or else a word that starts so."""
    if answer.isdecimal() or not answer:
        return [it.action for it in options if answer == str(it.action)]
    names = {it.action: f" {it.name.casefold()} " for it in options}
    exactly = [action for action, name in names.items() if name == f" {answer} "]
    by_word = [action for action, name in names.items() if f" {answer} " in name]
    return exactly or by_word or [action for action, name in names.items() if f" {answer}" in name]


def ranking(trials: pd.DataFrame, env: TaskEnv) -> pd.DataFrame:
    """Return the return of a player's trials beside what agents would expect, with the best first."""
    # An episode that ended by itself counts as a whole one, and one that was left counts as far as it went.
    endings = trials.groupby("episode")["terminated"]
    spans = endings.size().mask(endings.any(), env.world.layout.steps).tolist()
    rivals = dict(_rivals(env, spans))
    # Nobody can expect more than the optimum, so a sampled mean above it is so by chance.
    rows = [("you", trials["reward"].sum()), *((name, min(it, rivals.get(OPTIMUM, it))) for name, it in rivals.items())]
    table = pd.DataFrame(rows, columns=["player", "return"]).sort_values("return", ascending=False, kind="stable")
    return table.assign(**{unit: size * table["return"] for unit, size in env.task.draw(env.past).units.items()})


@contextmanager
def _compiling_rivals(env: TaskEnv) -> Iterator[None]:
    """Compile the agents while the person plays, which would otherwise keep them waiting half a minute at the end."""
    has_finished = threading.Event()

    def try_each(twin: TaskEnv) -> None:
        for _ in _rivals(twin, [1]):
            if has_finished.is_set():
                return

    with ThreadPoolExecutor(1) as background:
        if compiled.is_ours(type(env.task)):  # a user's task is stepped in Python
            background.submit(try_each, TaskEnv(env.world))
        try:
            yield
        finally:
            has_finished.set()


def _rivals(env: TaskEnv, spans: list[int]) -> Iterator[tuple[str, float]]:
    """Yield what others would expect from episodes of these lengths."""

    def expected(agent: Any, world: World) -> float:
        if world.has_mdp:
            return sum(float(world.mdp.from_start(evaluate(world.mdp.lasting(n), agent.policy))[0]) for n in spans)
        return sampled(agent, world)

    def sampled(agent: Any, world: World) -> float:
        steps = simulate(
            agent, world if is_ours else gym.Wrapper(env), runs=runs, episodes=len(spans), record=True
        ).recorded
        assert steps is not None
        return float(sum(steps["reward"][:, episode, :n].sum(axis=1).mean() for episode, n in enumerate(spans)))

    world = env.world
    # A user's task would be compiled anew for each rival, so it is stepped in Python, behind a bare wrapper.
    is_ours = compiled.is_ours(type(env.task))
    runs = max(10, (400_000 if is_ours else 20_000) // (len(spans) * (world.layout.steps or 1)))
    with suppress(ValueError):  # none is known
        best = sum(float(ceiling(world.lasting(n))) for n in spans)
        yield OPTIMUM if world.has_mdp else "the ceiling: one who sees what is hidden", best
    if world.has_mdp:
        for beliefs in ["realistic", *world.mdp.beliefs]:
            yield (
                f"{beliefs.replace('_', ' ')} planner, horizon 5",
                expected(Planner(world, horizon=5, beliefs=beliefs), world),
            )
    for name in zoo.ALGORITHMS:
        with suppress(ValueError):  # not trained in this world
            yield f"{name}, trained", expected(zoo.load(name, env), world)
    standard = [AGENTS[name] for name in env.task.standard_models if name in AGENTS]
    standard = [kind for kind in standard if issubclass(kind, Learner)]
    for kind in dict.fromkeys([*standard, *GENERAL_LEARNERS]):
        with suppress(ValueError):  # it needs to know more about the rewards than the world says
            yield f"{kind.__name__}, starting from scratch (a sampled mean)", sampled(kind(world), world)
    yield "choosing at random", expected(UniformRandom(world), world)
