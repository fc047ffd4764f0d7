"""Stable-Baselines3 models as agents. Nothing here imports torch until it is handed a model."""

from typing import Any

import numpy as np

from wishful_gym.agents.policies import FixedPolicy
from wishful_gym.checks import Floats
from wishful_gym.mdp.model import MDP
from wishful_gym.world import World, world_of
from wishful_gym.wrappers import Env


def is_model(thing: Any) -> bool:
    return any(kind.__name__ == "BaseAlgorithm" for kind in type(thing).__mro__)


def as_policy(model: Any, env: Env | MDP | World, *, deterministic: bool = False) -> FixedPolicy:
    """Return a trained model as a table: what `model.predict(..., deterministic=)` does at each observation."""
    world = world_of(env)
    layout = world.layout
    if not layout.shape:
        raise ValueError("only a model with discrete observations can be turned into a table")
    if model.observation_space.shape != layout.observation_space().shape or not np.array_equal(
        _sizes(model.observation_space), _sizes(layout.observation_space())
    ):
        raise ValueError(f"the model observes {model.observation_space}, and the env {layout.observation_space()}")
    if _sizes(model.action_space) != layout.actions:
        raise ValueError(f"the model acts in {model.action_space}, and the env has {layout.actions} actions")
    observations = layout.observations()
    rows = observations.reshape(-1, *model.observation_space.shape)
    size = max(1, 2**24 // int(np.sum(_sizes(model.observation_space))))  # the model makes each row one-hot
    table = np.concatenate(
        [probabilities(model, rows[first : first + size], deterministic) for first in range(0, len(rows), size)]
    ).reshape(*observations.shape[:2], -1)
    return FixedPolicy(world, table if layout.clock else table[0])


def probabilities(model: Any, observations: Any, deterministic: bool) -> Floats:
    """Return a model's action probabilities for a batch of observations, without touching its random stream."""
    import torch

    if hasattr(model.policy, "lstm_actor"):
        raise ValueError("a recurrent policy has no fixed action probabilities")
    if normaliser := model.get_vec_normalize_env():
        observations = normaliser.normalize_obs(observations)
    with torch.no_grad():
        tensor = model.policy.obs_to_tensor(observations)[0]
        if is_actor := hasattr(model.policy, "get_distribution"):
            scores = model.policy.get_distribution(tensor).distribution.probs.double().cpu().numpy()
            if not deterministic:
                return np.asarray(scores / scores.sum(axis=1, keepdims=True))
    best = np.eye(int(model.action_space.n))[model.policy.predict(observations, deterministic=True)[0]]
    epsilon = 0.0 if deterministic or is_actor else model.exploration_rate
    return np.asarray((1 - epsilon) * best + epsilon / best.shape[1])


def _sizes(space: Any) -> Any:
    return getattr(space, "nvec", getattr(space, "n", None))
