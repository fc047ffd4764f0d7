"""Gymnasium worlds and an agent zoo for research on bounded rationality.

Importing the package registers its ids. Everything else loads on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

__version__ = "0.3.0"

WORLDS = {
    "JobMarket-v0": "job_market:JobMarket",
    "SampledJobMarket-v0": "sampled_job_market:SampledJobMarket",
    "RewardWorld-v0": "reward_world:RewardWorld",
    "Lottery-v0": "lottery:Lottery",
    "Tabular-v0": "tabular:Tabular",
    "TwoStep-v0": "two_step:TwoStep",
    "RestlessBandit-v0": "restless_bandit:RestlessBandit",
    "IowaGambling-v0": "iowa_gambling:IowaGambling",
    "GoNoGo-v0": "go_no_go:GoNoGo",
    "Gambles-v0": "gambles:Gambles",
    "PairedBandit-v0": "paired_bandit:PairedBandit",
    "ChangingJobMarket-v0": "changing_job_market:ChangingJobMarket",
    "DescribedJobMarket-v0": "described_job_market:DescribedJobMarket",
}

for _id, _place in WORLDS.items():
    _task = _place.partition(":")[2]
    # Our envs check their own input, for less than Gymnasium's default wrappers would cost.
    gymnasium.register(
        _id,
        entry_point=f"wishful_gym.envs:{_task}Env",
        vector_entry_point=f"wishful_gym.envs:{_task}VectorEnv",
        order_enforce=False,
        disable_env_checker=True,
    )

if TYPE_CHECKING:
    from wishful_gym import agents as agents
    from wishful_gym import zoo as zoo
    from wishful_gym.agents.beliefs import biased as biased
    from wishful_gym.analysis.signature import signature as signature
    from wishful_gym.benchmarking.profiling import profile as profile
    from wishful_gym.benchmarking.running import benchmark as benchmark
    from wishful_gym.catalog.worlds import as_policy as as_policy
    from wishful_gym.catalog.worlds import solve as solve
    from wishful_gym.contracts.agent import check_agent as check_agent
    from wishful_gym.contracts.world import check_world as check_world
    from wishful_gym.envs import register as register
    from wishful_gym.envs.sb3 import make_sb3_vec_env as make_sb3_vec_env
    from wishful_gym.fitting.fit import fit as fit
    from wishful_gym.fitting.likelihood.resolving import likelihood as likelihood
    from wishful_gym.fitting.recovery import recover as recover
    from wishful_gym.mdp.model import MDP as MDP
    from wishful_gym.mdp.random_mdps import sample_mdps as sample_mdps
    from wishful_gym.output import plots as plots
    from wishful_gym.output.logs import LogEpisodes as LogEpisodes
    from wishful_gym.papers.reproduce import reproduce as reproduce
    from wishful_gym.simulation.exact import ceiling as ceiling
    from wishful_gym.simulation.exact import expected_return as expected_return
    from wishful_gym.simulation.exact import search_return as search_return
    from wishful_gym.simulation.sampled import simulate as simulate
    from wishful_gym.studies.design import design as design
    from wishful_gym.studies.power import power as power
    from wishful_gym.studies.store import export as export
    from wishful_gym.studies.study import Study as Study
    from wishful_gym.studies.two_stage import two_stage_test as two_stage_test
    from wishful_gym.sweeps.sweep import sweep as sweep
    from wishful_gym.trials.reading.reader import read_trials as read_trials
    from wishful_gym.worlds.builtin.sampled_job_market import sample_job_markets as sample_job_markets
    from wishful_gym.worlds.pictures import Bead as Bead
    from wishful_gym.worlds.pictures import Curves as Curves
    from wishful_gym.worlds.pictures import Past as Past
    from wishful_gym.worlds.pictures import Timeline as Timeline
    from wishful_gym.worlds.screens import Option as Option
    from wishful_gym.worlds.screens import Screen as Screen
    from wishful_gym.worlds.table import TableTask as TableTask
    from wishful_gym.worlds.task import Task as Task

_MODULES = {"agents": "agents", "plots": "output.plots", "zoo": "zoo"}
_HOMES = {
    "MDP": "mdp.model",
    "Task": "worlds.task",
    "TableTask": "worlds.table",
    "Curves": "worlds.pictures",
    "signature": "analysis.signature",
    "ceiling": "simulation.exact",
    "sample_mdps": "mdp.random_mdps",
    "search_return": "simulation.exact",
    "Bead": "worlds.pictures",
    "Past": "worlds.pictures",
    "Timeline": "worlds.pictures",
    "Screen": "worlds.screens",
    "Option": "worlds.screens",
    "register": "envs",
    "check_world": "contracts.world",
    "check_agent": "contracts.agent",
    "biased": "agents.beliefs",
    "solve": "catalog.worlds",
    "sample_job_markets": "worlds.builtin.sampled_job_market",
    "expected_return": "simulation.exact",
    "simulate": "simulation.sampled",
    "as_policy": "catalog.worlds",
    "make_sb3_vec_env": "envs.sb3",
    "LogEpisodes": "output.logs",
    "sweep": "sweeps.sweep",
    "benchmark": "benchmarking.running",
    "profile": "benchmarking.profiling",
    "reproduce": "papers.reproduce",
    "fit": "fitting.fit",
    "likelihood": "fitting.likelihood.resolving",
    "read_trials": "trials.reading.reader",
    "recover": "fitting.recovery",
    "Study": "studies.study",
    "export": "studies.store",
    "design": "studies.design",
    "power": "studies.power",
    "two_stage_test": "studies.two_stage",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    if name in _HOMES:
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["WORLDS", *_MODULES, *_HOMES]
