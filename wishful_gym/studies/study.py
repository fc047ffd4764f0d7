"""A study: the blocks that each participant plays, as one file of data."""

import functools
import itertools
import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import gymnasium as gym
import numpy as np
import pandas as pd
import tomli_w
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, ValidationInfo, field_validator

from wishful_gym.catalog.worlds import as_world
from wishful_gym.compiled import is_ours
from wishful_gym.core import checks, storage
from wishful_gym.core.checks import Floats, Ints
from wishful_gym.core.flags import for_caller
from wishful_gym.core.wrappers import Env
from wishful_gym.envs import register
from wishful_gym.sweeps.spec import SpecError, at, read
from wishful_gym.trials.io import spelling
from wishful_gym.trials.io.description import NAMES
from wishful_gym.trials.io.sheet import short
from wishful_gym.trials.reading.worlds import in_common, is_registered
from wishful_gym.trials.trials import Trials
from wishful_gym.worlds.steps import shown_columns, task_behind, world_call
from wishful_gym.worlds.task import Task
from wishful_gym.worlds.world import World, world_of

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

Address = Annotated[str, Field(pattern=r"^(https?://\S+)?$")]
MOST_BLOCKS, MOST_EPISODES, MOST_NAMED = 20_000, 100_000, 100
OWN_COLUMNS = [*NAMES, "is_scored", "teaches", "study_block", "action_names", "state_names"]
OWN_COLUMNS += ["position", "response_time", "finished"]


def admit(task: object) -> None:
    """Let studies name a user's Task by the name of its class."""
    if not (isinstance(task, type) and issubclass(task, Task)):
        raise ValueError(f"a study's world must be a Task, and {task!r} is none")
    if not is_ours(task):
        register(task.__name__, task)


def _as_call(world: object) -> object:
    if isinstance(world, type | gym.Env):
        made = world_of(as_world(world))
        admit(type(made.task))
        return world_call(made)
    return world


def _as_block(entry: object) -> object:
    return {"world": entry} if isinstance(entry, str | type | gym.Env) else entry


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


class Block(BaseModel, extra="forbid", frozen=True, strict=True):
    world: Annotated[str, BeforeValidator(_as_call)]
    episodes: Annotated[int, BeforeValidator(_plain)] = Field(1, ge=1, le=MOST_EPISODES)
    labels: dict[str, Annotated[Any, BeforeValidator(_plain)]] = {}
    carry_on: bool = False

    @field_validator("labels")
    @classmethod
    def _check_labels(cls, labels: dict[str, Any]) -> dict[str, Any]:
        for name, level in labels.items():
            if not (isinstance(level, str | int | float) and spelling.label(level) and spelling.key(name)):
                raise ValueError(f"{name!r} must have a word or a number as its level")
        return labels

    @property
    def level(self) -> str:
        return "/".join(spelling.label(level) for _, level in sorted(self.labels.items()))


class Question(BaseModel, extra="forbid", frozen=True, strict=True):
    text: str
    choices: list[str] = Field(min_length=2)
    answer: str

    @field_validator("answer")
    @classmethod
    def _check_answer(cls, answer: str, info: ValidationInfo) -> str:
        if info.data.get("choices", [answer]).count(answer) != 1:
            raise ValueError("must be the text of exactly one of the choices")
        return answer


class Study(BaseModel, extra="forbid", frozen=True):
    """The blocks that each participant plays.

    Args:
        blocks: each is a world, or a dict with a `world`, and perhaps `episodes`, `labels` and `carry_on`.
        order: "fixed", "shuffled" or "counterbalanced".
        keys: those for serving it, such as `consent`, `questions` and `completion_code`.
    """

    format_version: Literal[1] = 1
    title: str = ""
    order: Literal["fixed", "shuffled", "counterbalanced"] = "fixed"
    blocks: list[Annotated[Block, BeforeValidator(_as_block)]] = Field(min_length=1, max_length=MOST_BLOCKS)

    consent: str = "Your choices, and how long they take, will be recorded for research. You may stop at any time."
    instructions: str = ""
    questions: list[Question] = Field([], max_length=100)
    id_parameter: str = "PROLIFIC_PID"
    completion_code: str = ""
    completion_url: Address = ""
    other_code: str = ""
    other_url: Address = ""
    bonus_per_reward: float = Field(0.0, ge=0, le=1e6)
    most_bonus: float = Field(1e6, ge=0, le=1e6)
    currency: str = ""
    pause: float = Field(1.0, ge=0, le=60)
    most_participants: int = Field(1000, ge=1, le=1_000_000)

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as errors:
            # A misspelt key also shows as a missing one, and the misspelling is the cause.
            raise SpecError(_in_words(min(errors.errors(), key=lambda it: it["type"] != "extra_forbidden"))) from None
        first, names = world_of(self.envs[self.blocks[0].world]), self.blocks[0].labels.keys()
        if self.blocks[0].carry_on:
            raise SpecError("block 1, carry_on: there is no block before it")
        with at("block 1, labels"):
            self.check_columns(list(names))
        for number, block in enumerate(self.blocks, 1):
            with at(f"block {number}, world"):
                in_common([first, world_of(self.envs[block.world])])
            if block.labels.keys() != names:
                raise SpecError(f"block {number}, labels: has {list(block.labels)}, but block 1 has {list(names)}")

    @classmethod
    def load(cls, path: storage.PathLike) -> Self:
        """Read a study file. That runs no code, so register any Task of your own first."""
        content = read(path)
        with at(str(path)):
            return cls(**content)

    def save(self, path: storage.PathLike) -> None:
        """Write the study as a TOML file."""
        content = {"format_version": self.format_version} | self.model_dump(exclude_defaults=True, exclude={"blocks"})
        blocks = ["\n[[blocks]]\n" + _block_text(block) for block in self.blocks]
        storage.write_text(path, tomli_w.dumps(content, multiline_strings=True) + "".join(blocks))

    def simulate(self, agent: Any, *, participants: int = 40, seed: int = 0, **people: Any) -> pd.DataFrame:
        """Return the trials of simulated participants, in the form of the study's real data.

        `people` takes `population`, `planted`, `covariates`, `fixed` and `free`, as `power` does. A parameter that
        they do not name has the agent's own value.
        """
        from wishful_gym.studies.simulating import simulate_study

        for name in people:
            checks.one_of("keyword", name, ["population", "planted", "covariates", "fixed", "free"])
        return self.table(simulate_study(self, agent, participants, seed, **people))

    @functools.cached_property
    def spread(self) -> pd.DataFrame | None:
        """If `design` made the study: each parameter's expected posterior sd, beside that after random picks."""
        return None

    @functools.cached_property
    def envs(self) -> dict[str, Env]:
        envs: dict[str, Env] = {}
        for number, block in enumerate(self.blocks, 1):
            with at(f"block {number}, world"):
                envs[block.world] = envs.get(block.world) or _made(block.world)
        return envs

    @property
    def levels(self) -> list[str]:
        """Those that are counterbalanced."""
        return list(dict.fromkeys(block.level for block in self.blocks if not block.carry_on))

    @functools.cached_property
    def common_world(self) -> World:
        return in_common(self.worlds)

    def bonus(self, total: float) -> float:
        return round(min(max(total * self.bonus_per_reward, 0.0), self.most_bonus), 2)

    @functools.cached_property
    def worlds(self) -> list[World]:
        """The world of each block."""
        return [world_of(self.envs[block.world]) for block in self.blocks]

    def only(self, numbers: Any) -> Self:
        keys: dict[str, Any] = {name: getattr(self, name) for name in type(self).model_fields}
        keys["blocks"] = [self.blocks[number] for number in numbers]
        part = self.model_construct(**keys)
        vars(part)["envs"] = self.envs
        return part

    def check_columns(self, names: list[str]) -> None:
        """Refuse names that could not stand beside each other in the study's trial file."""
        taken = {spelling.key(it): it for it in OWN_COLUMNS + shown_columns(self.worlds[0].layout) if it != "group"}
        for name in names:
            if spelling.key(name) in taken:
                raise ValueError(f"the trials have a column {taken[spelling.key(name)]!r}, so rename {name!r}")
            taken[spelling.key(name)] = name

    def order_for(self, participant: int, rng: np.random.Generator) -> list[int]:
        """Return the blocks' numbers in this participant's order. One that carries on follows the one before it."""
        firsts = [number for number, block in enumerate(self.blocks) if not block.carry_on]
        runs = [range(*ends) for ends in itertools.pairwise([*firsts, len(self.blocks)])]
        if self.order != "fixed":
            runs = [runs[place] for place in rng.permutation(len(runs))]
        if self.order == "counterbalanced":
            levels = self.levels
            runs.sort(key=lambda run: (levels.index(self.blocks[run[0]].level) - participant) % len(levels))
        return list(itertools.chain(*runs))

    def trials(self, steps: np.ndarray, shown: Floats, subjects: Ints, blocks: Ints) -> Trials:
        """Return steps that come in order, given each one's subject and block. `starts_block` marks each block."""
        numbers, calls = pd.factorize(pd.Series([block.world for block in self.blocks]))
        steps["world"] = numbers[blocks]
        steps["starts_block"] &= ~np.array([block.carry_on for block in self.blocks])[blocks]
        labels = pd.DataFrame([{"study_block": it + 1} | block.labels for it, block in enumerate(self.blocks)])
        data = Trials.from_steps(self.common_world, [(steps, shown, subjects)], [self.envs[it] for it in calls])
        return replace(data, covariates=labels.iloc[blocks].reset_index(drop=True))

    def columns(self) -> list[dict[str, Any]]:
        """Return what a trial file says of each block. For a user's Task, that includes its names."""
        world, names = self.common_world, {}
        if not all(is_ours(type(it.task)) for it in self.worlds) and world.layout.states <= MOST_NAMED:
            names = {"action_names": json.dumps(world.action_names), "state_names": json.dumps(world.state_names)}
        return [{"world": it.world, "study_block": n} | names | it.labels for n, it in enumerate(self.blocks, 1)]

    def table(self, data: Trials) -> pd.DataFrame:
        """Return the result of `trials` as a trial file."""
        table = data.as_trial_file().drop(columns=["is_scored", "teaches"])
        about = pd.DataFrame(self.columns()).iloc[table["study_block"] - 1].reset_index(drop=True)
        steps, covariates = table.loc[:, :"world"].drop(columns="world"), table.loc[:, "world":]
        return pd.concat([steps, about, covariates.drop(columns=list(about), errors="ignore")], axis=1)

    def __repr__(self) -> str:
        steps = sum(it.episodes * (world.layout.steps or 0) for it, world in zip(self.blocks, self.worlds, strict=True))
        return f"Study({self.title!r}: {len(self.blocks):,} blocks in {self.order} order, up to {steps:,} choices)"

    __str__ = __repr__


def _made(call: str) -> Env:
    name, bracket, keywords = call.partition("(")
    if ":" in name:
        bare = short(name.rpartition(":")[2] + bracket + keywords)
        advice = for_caller("make the Task known with --load")
        raise ValueError(f"a study file runs no code: write {bare!r} here, and {advice}")
    if not is_registered(call):
        ours = [env_id for env_id, spec in gym.registry.items() if task_behind(spec)]
        advice = for_caller("Make a Task of your own known with --load")
        raise ValueError(f"{checks.unknown('Task', name.strip(), ours).partition(' Choose')[0]} {advice}")
    return as_world(call)


def _block_text(block: Block) -> str:
    keys = block.model_dump(exclude_defaults=True)
    return tomli_w.dumps(keys).replace("\n\n[labels]\n", "\n[blocks.labels]\n")


def _in_words(error: "ErrorDetails") -> str:
    """Return a mistake with its place, such as "block 2, episodes"."""
    words: list[str] = []
    for part in error["loc"]:
        words.append(f"{words.pop().removesuffix('s')} {part + 1}" if isinstance(part, int) else part)
    if error["type"] == "extra_forbidden":
        kind: Any = (
            {"blocks": Block, "questions": Question}.get(str(error["loc"][0]), Study) if len(words) > 1 else Study
        )
        if kind is not Study and words[-1] in Study.model_fields:
            return f"{words[0]}: {words[-1]} is a key of the whole study, so move it above the first [[...]]"
        return ": ".join([*words[:-1], checks.unknown("key", words[-1], kind.model_fields)])
    if error["type"] == "missing":
        return f"{', '.join(words)} is missing"
    if error["type"] == "list_type" and len(words) == 1:
        return f"{words[0]} must be a list: in a file, begin each with [[{words[0]}]]"
    if error["type"] == "string_pattern_mismatch":
        return f"{words[0]}: must start with https://"
    problem = error["msg"].replace("Input should", "must").removeprefix("Value error, ")
    return f"{', '.join(words)}: {problem}, not {short(repr(error['input']))}"
