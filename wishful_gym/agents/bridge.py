"""Other libraries' policies, such as anything with Stable-Baselines3's `predict`, as agents and as tables.

Nothing here imports torch unasked.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from wishful_gym.agents.learners.reactive import ReactivePolicy, pasts_in
from wishful_gym.agents.policies import FixedPolicy
from wishful_gym.core import checks
from wishful_gym.core.checks import Bools, Floats, Ints
from wishful_gym.core.wrappers import Env
from wishful_gym.mdp.model import MDP
from wishful_gym.worlds.layout import Layout
from wishful_gym.worlds.world import World, world_of

TOLERANCE = 1e-4  # for probabilities that were computed in single precision
MOST_REPEATS, MOST_ROWS_REPEATED = 1_000, 100_000


def is_model(thing: Any) -> bool:
    return hasattr(thing, "predict") and not hasattr(thing, "act") and not isinstance(thing, type)


def is_vec_env(thing: Any) -> bool:
    return any(kind.__name__ == "VecEnv" for kind in type(thing).__mro__)


class FunctionModel:
    """A memoryless function from observations to probabilities, with the `predict` of Stable-Baselines3."""

    def __init__(self, function: Callable[[Any], Any], actions: int) -> None:
        self.function, self.actions = function, actions

    def predict(self, observations: Any, state: Any, episode_start: Bools, deterministic: bool) -> tuple[Ints, None]:
        found = _checked_probabilities(self.function, observations, self.actions)
        if deterministic:
            return found.argmax(axis=1), None
        totals = found.cumsum(axis=1)
        return (totals <= totals[:, -1:] * np.random.random((len(found), 1))).sum(axis=1), None  # noqa: NPY002


def as_model(policy: Any, action_space: spaces.Space[Any]) -> Any:
    """Return what a training has given as a model: an object with `predict`, and without the `act` of an agent."""
    if hasattr(policy, "predict"):
        return policy if is_model(policy) else SimpleNamespace(predict=policy.predict)
    if not (callable(policy) and isinstance(action_space, spaces.Discrete)):
        raise TypeError(
            "a trained policy must have the `predict` of Stable-Baselines3, or be a function from observations to"
            f" the probabilities of discrete actions. This is {policy!r}"
        )
    return FunctionModel(policy, int(action_space.n))


class TrainedModel:
    """A model together with how it is to be scored.

    Args:
        vec_normalize: the `VecNormalize` that the model's observations pass through, or False for none.
            None takes the one that the model is attached to.
    """

    def __init__(self, model: Any, deterministic: bool = False, vec_normalize: Any = None) -> None:
        self.model, self.deterministic = model, deterministic
        self.network = getattr(model, "policy", model)
        self.takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        self._normaliser = _normaliser(model, vec_normalize)
        self._is_standard = _is_standard(model, "predict")
        # DQN's own `predict` explores in all envs at once or in none, which would tie the runs together.
        self._explores = self._is_standard and hasattr(model, "exploration_rate")
        self._epsilon = model.exploration_rate if self._explores and not deterministic else 0.0

    @property
    def why_no_table(self) -> str | None:
        """Why the model's probabilities cannot be listed for each observation, or None if they can."""
        if isinstance(self.model, FunctionModel):
            return None
        if hasattr(self.network, "lstm_actor"):
            return "a recurrent policy has no fixed action probabilities"
        if not (self._is_standard and _is_standard(self.network, "predict", "_predict")):
            return f"{type(self.model).__name__} has a `predict` of its own, whose probabilities are unknown"
        return None

    def check_fits(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        for verb, name, true in (
            ("observes", "observation_space", observation_space),
            ("acts in", "action_space", action_space),
        ):
            own = getattr(self.model, name, true)
            if _sizes(own) != _sizes(true):
                raise ValueError(f"the model {verb} {own}, and the env {true}")
            if _is_rescaled(own, true):
                advice = "Give the env the `scaled` keyword and the wrappers that the model was trained with"
                raise ValueError(f"the model {verb} {own}, and the env {true}. {advice}")

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Switch off dropout and the updating of batch statistics, and afterwards put each layer back as it was."""
        layers = list(self.network.modules()) if hasattr(self.network, "modules") else []
        modes = [layer.training for layer in layers]
        try:
            if layers:
                self.network.eval()
            yield
        finally:
            for layer, mode in zip(layers, modes, strict=True):
                layer.training = mode

    def predict(self, observations: Any, state: Any, starts: Bools, masks: Any = None) -> tuple[Any, Any]:
        """Return actions for a batch of observations, and the next recurrent state. It draws from global generators."""
        observations = self._normalised(observations)
        if not self._explores:
            masking = {} if masks is None else {"action_masks": masks}
            keywords = {"state": state, "episode_start": starts, "deterministic": self.deterministic}
            found = self.model.predict(observations, **keywords, **masking)
            if not (isinstance(found, tuple | list) and len(found) == 2):
                raise TypeError(f"predict must return the actions and its next state, not a {type(found).__name__}")
            return found[0], found[1]
        actions, state = self.network.predict(observations, state, starts, self.deterministic)
        exploring = np.random.random(len(actions)) < self._epsilon  # noqa: NPY002
        at_random = np.random.randint(self.model.action_space.n, size=len(actions))  # noqa: NPY002
        return np.where(exploring, at_random, actions), state

    def probabilities(self, observations: Any) -> Floats:
        """Return what `predict` would draw from, for a model that has a table."""
        if isinstance(self.model, FunctionModel):
            found = _called(self.model.function, observations, self.model.actions, repeats=2)
            return np.eye(found.shape[1])[found.argmax(axis=1)] if self.deterministic else found
        import torch

        observations = self._normalised(observations)
        with self.evaluating(), torch.no_grad():
            if hasattr(self.network, "get_distribution") and not self.deterministic:
                distribution = self.network.get_distribution(self.network.obs_to_tensor(observations)[0])
                return np.asarray(distribution.distribution.probs.double().cpu().numpy())
            best = self.network.predict(observations, deterministic=True)[0]
        actions = int(self.model.action_space.n)
        return np.asarray((1 - self._epsilon) * (best[:, None] == np.arange(actions)) + self._epsilon / actions)

    def _normalised(self, observations: Any) -> Any:
        return self._normaliser.normalize_obs(observations) if self._normaliser else observations


def _normaliser(model: Any, given: Any) -> Any:
    if given is not None:
        if given is not False and not hasattr(given, "normalize_obs"):
            raise TypeError(f"vec_normalize must be a VecNormalize, as from VecNormalize.load, not {given!r}")
        return given
    attached = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    # An on-policy model keeps a raw observation only under VecNormalize, and saves it. Off-policy ones always do.
    was_normalised = hasattr(model, "rollout_buffer") and getattr(model, "_last_original_obs", None) is not None
    if attached is None and was_normalised and isinstance(model.observation_space, spaces.Box | spaces.Dict):
        raise ValueError(
            "this model was trained under VecNormalize, whose statistics are not saved with it: pass"
            " vec_normalize=VecNormalize.load(...), or vec_normalize=False if only its rewards were normalised"
        )
    return attached


def _is_standard(thing: Any, *methods: str) -> bool:
    homes = [getattr(getattr(thing, method, None), "__module__", None) or "" for method in methods]
    return all(home.startswith(("stable_baselines3.", "sb3_contrib.")) for home in homes)


def _is_rescaled(first: spaces.Space[Any], second: spaces.Space[Any]) -> bool:
    """Whether two spaces differ as `scaled=True` makes them, both in their precision and in their bounds."""
    if not (isinstance(first, spaces.Box) and isinstance(second, spaces.Box) and first.shape == second.shape):
        return False
    has_same_bounds = np.allclose([first.low, first.high], [second.low, second.high])
    return {str(first.dtype), str(second.dtype)} == {"float32", "float64"} and not has_same_bounds


def _sizes(space: spaces.Space[Any]) -> Any:
    """Return what a network's shape depends on. An image may have its channels first or last."""
    if isinstance(space, spaces.Dict):
        return {key: _sizes(part) for key, part in space.items()}
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.tolist()
    shape = space.shape or ()
    return tuple(sorted(shape)) if len(shape) == 3 else shape


def as_policy(model: Any, env: Env | MDP | World, *, deterministic: bool = False) -> FixedPolicy | ReactivePolicy:
    """Return a trained policy as an agent that follows a table, which `wg.expected_return` scores exactly.

    Args:
        model: a Stable-Baselines3 model, or a function from a NumPy batch of observations to their action
            probabilities, of shape (observations, actions). It may return an array of NumPy, torch or JAX.
        env: one with discrete observations. It may have `flat=True`, and `last_step=True` if its rewards are known.
        deterministic: take the most likely action rather than sampling.
    """
    world = world_of(env)
    pasts = pasts_in(world)
    if not world.layout.is_listable and pasts is None:
        raise ValueError("only a policy with discrete observations and actions can be turned into a table")
    if is_model(model):
        trained = TrainedModel(model, deterministic)
        trained.check_fits(world.layout.observation_space(), gym.spaces.Discrete(world.layout.actions))
        if reason := why_no_table(trained, env):
            raise ValueError(f"{reason}: use wg.simulate")
        return tabulated(trained.probabilities, world)
    if not callable(model):
        raise TypeError(f"expected a Stable-Baselines3 model or a function of observations, not {model!r}")

    # A function that counts its calls shows it once it has been asked about as often as an episode would ask.
    repeats = min(world.layout.steps or 1, MOST_REPEATS) // (1 if pasts is None else len(pasts))

    def probabilities(observations: Ints) -> Floats:
        found = _called(model, observations, world.layout.actions, repeats)
        return np.eye(world.layout.actions)[found.argmax(axis=1)] if deterministic else found

    return tabulated(probabilities, world)


def why_no_table(model: TrainedModel, env: Env | MDP | World) -> str | None:
    if model.takes_masks and isinstance(env, gym.Env) and env.has_wrapper_attr("action_masks"):
        return "the model's choices depend on the env's action masks, which only stepping it reveals"
    return model.why_no_table


def tabulated(probabilities: Callable[[Ints], Floats], world: World) -> FixedPolicy | ReactivePolicy:
    """Return the policy that has these probabilities at each of the world's observations."""
    layout = world.layout
    if (pasts := pasts_in(world)) is not None:
        checks.fits_in_memory("the policy as a table", 32 * pasts.size * layout.states * max(1, layout.clock))
        return ReactivePolicy(world, choices=np.stack([_table(probabilities, layout, it) for it in pasts], axis=2))
    table = _table(probabilities, layout, None)
    return FixedPolicy(world, table if layout.clock else table[0])


def _table(probabilities: Callable[[Ints], Floats], layout: Layout, features: Floats | None) -> Floats:
    observations = layout.observations(features)
    rows = observations.reshape(-1, *(layout.observation_space().shape or ()))
    batch = max(1, 2**24 // (sum(layout.shape) + layout.clock))  # a network makes each row one-hot
    table = np.concatenate([probabilities(rows[first : first + batch]) for first in range(0, len(rows), batch)])
    return np.asarray(table / table.sum(axis=1, keepdims=True)).reshape(*observations.shape[:2], -1)


def _checked_probabilities(function: Callable[[Ints], Any], observations: Ints, actions: int) -> Floats:
    found = _as_array(function(observations.copy()))
    if found.shape != (len(observations), actions):
        raise ValueError(f"the policy must return shape {(len(observations), actions)} here, not {found.shape}")
    is_distribution = (found.min(axis=1) >= 0) & (np.abs(found.sum(axis=1) - 1) < TOLERANCE)
    if not is_distribution.all():
        row = int(is_distribution.argmin())
        raise ValueError(
            f"the policy gave {found[row].tolist()} for observation {observations[row].tolist()}. It must return"
            " probabilities: take the softmax of logits, or make the best action's 1"
        )
    return found


def _called(function: Callable[[Ints], Any], observations: Ints, actions: int, repeats: int) -> Floats:
    """Return a user's probabilities, checked to be that, and to depend on the observation alone."""
    found = _checked_probabilities(function, observations, actions)
    rows, generator = np.arange(len(observations)), np.random.default_rng(0)
    shuffles = [generator.permutation(rows) for _ in range(max(2, min(repeats, MOST_ROWS_REPEATED // len(rows))))]
    for order in (rows[::-1], *shuffles, rows[len(rows) // 2 :]):
        if not np.allclose(_as_array(function(observations[order])), found[order], rtol=0, atol=TOLERANCE):
            raise ValueError(
                "the policy gave other probabilities when it was asked again in another order, so it has no table."
                " If it has dropout or batch normalisation, put it in evaluation mode first. If it has memory, give"
                " wg.simulate an object with `act`, or read the last step from an env with last_step=True"
            )
    return found


def _as_array(result: Any) -> Floats:
    return np.asarray(result.detach().cpu().double() if hasattr(result, "detach") else result, np.float64)
