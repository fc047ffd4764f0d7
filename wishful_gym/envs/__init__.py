"""The Gymnasium side of every world: one env, many at once, the Stable-Baselines3 form, and drawing.

Each of our tasks has an env class here, such as `JobMarketEnv`, so that its id can name its entry points as text.
"""

import functools
import importlib
import inspect
from typing import Any

import wishful_gym


def __getattr__(name: str) -> Any:
    for place in wishful_gym.WORLDS.values():
        module, _, task_name = place.partition(":")
        if name in (f"{task_name}Env", f"{task_name}VectorEnv"):
            from wishful_gym.envs.vector import TaskVectorEnv

            task = getattr(importlib.import_module(f"wishful_gym.worlds.{module}"), task_name)
            globals()[f"{task_name}Env"] = _env_class(task)
            globals()[f"{task_name}VectorEnv"] = functools.partial(TaskVectorEnv, task)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _env_class(task: Any) -> type:
    from wishful_gym.envs.single import TaskEnv

    def initialise(self: TaskEnv, **keywords: Any) -> None:
        TaskEnv.__init__(self, task, **keywords)

    # The signature is the constructor's own, so that a subclass with another constructor shows that one's.
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    vars(initialise)["__signature__"] = inspect.Signature([own, *TaskEnv.signature_for(task).parameters.values()])
    body = {"__init__": initialise, "__doc__": task.__doc__, "__module__": __name__, "task_class": task}
    return type(f"{task.__name__}Env", (TaskEnv,), body)
