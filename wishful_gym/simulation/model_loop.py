"""A trained model in many envs at once: a network answers for a batch almost as fast as for one observation."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import numpy as np

from wishful_gym.agents.sb3 import TrainedModel
from wishful_gym.borrowing import with_copies
from wishful_gym.checks import Bools
from wishful_gym.seeding import global_generators
from wishful_gym.simulation.stepping import Account, Episode

BATCH = 64


def run(model: TrainedModel, account: Account) -> None:
    """Step every episode of the account. A model learns nothing, so its episodes can go in any order."""
    waiting = itertools.product(*map(range, account.summaries.shape))
    with account.open_env() as (first_env, _), model.evaluating():
        envs = with_copies(first_env, min(BATCH, account.summaries.size), int(account.key))
        is_masked = model.takes_masks and first_env.has_wrapper_attr("action_masks")

        def next_episode(env: Any) -> Episode | None:
            for run, number in waiting:
                return Episode(account, account.member(run) if account.world.models > 1 else env, run, number)
            return None

        # An episode keeps its slot in the batch, where a recurrent model's state for it lies.
        slots = [episode for env in envs if (episode := next_episode(env))]
        starts, state = np.ones(len(slots), bool), None
        masks: list[Any] = [None] * len(slots)
        under_way = list(range(len(slots)))
        while under_way:
            for slot in under_way if is_masked else ():
                masks[slot] = slots[slot].env.get_wrapper_attr("action_masks")()
            observations = _stacked([episode.observation for episode in slots])
            actions, state = model.predict(observations, state, starts, np.array(masks) if is_masked else None)
            actions = actions.tolist() if np.ndim(actions) == 1 else actions
            starts = np.zeros(len(slots), bool)
            for slot in under_way:
                episode = slots[slot]
                episode.step(actions[slot])
                if episode.ended:
                    episode.close()
                    slots[slot], starts[slot] = next_episode(episode.env) or episode, True
            under_way = [slot for slot in under_way if not slots[slot].ended]


def run_in_vec_env(model: TrainedModel, envs: Any, key: np.uint64, summaries: np.ndarray) -> None:
    """Score the model in a user's own `VecEnv`, whose wrappers only Stable-Baselines3 knows how to step."""
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import unwrap_vec_normalize

    is_masked = model.takes_masks and envs.has_attr("action_masks")

    def predict(observations: Any, state: Any, episode_start: Bools, deterministic: bool) -> tuple[Any, Any]:
        masks = np.stack(envs.env_method("action_masks")) if is_masked else None
        return model.predict(observations, state, episode_start, masks)

    with global_generators(int(key)), model.evaluating(), ExitStack() as stack:
        if normaliser := unwrap_vec_normalize(envs):
            for name in ("training", "norm_reward"):
                stack.callback(setattr, normaliser, name, getattr(normaliser, name))
                setattr(normaliser, name, False)
        envs.seed(int(key) % 2**31)
        predictor: Any = SimpleNamespace(predict=predict)
        returns, lengths = evaluate_policy(predictor, envs, summaries.size, return_episode_rewards=True, warn=False)
    summaries[...] = np.nan
    summaries["total"], summaries["length"] = np.reshape([returns, lengths], (2, *summaries.shape))


def _stacked(observations: Sequence[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: _stacked([observation[key] for observation in observations]) for key in observations[0]}
    return np.array(observations)
