"""An agent that plans a few steps ahead, in a world that it may have wrong."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from wishful_gym import checks
from wishful_gym.agents.planners.base import BasePlanner
from wishful_gym.checks import Floats
from wishful_gym.fields import option, parameter
from wishful_gym.mdp.induction import best_actions, induct
from wishful_gym.mdp.model import MDP
from wishful_gym.mdp.policy import Policy

MAX_BACKUPS = 1e12  # about a quarter of an hour


class Planner(BasePlanner):
    """Plans by backward induction on what it believes (Neumann et al., 2014). With no keywords it is optimal.

    Args:
        horizon: how many steps a plan covers. None covers the whole episode.
        replan: "block" carries out a plan and then makes the next. "receding" plans again at every step.
        beliefs: "realistic", a name that the world offers, a quit matrix, transitions, or an MDP.
        bias: believe next states more likely by their salary to this power. Above 0 is optimism.
        zero_salary: under `bias`, a zero salary counts as this fraction of the market's smallest positive one.
            At 0 the slightest optimist never expects it, and the slightest pessimist expects nothing else.
        value_bias: believe outcomes more likely by exp(value_bias * their value / the range of rewards).
        worst_case_weight: the weight on the worst later action, the rest being on the best.
        discount: the weight of the next step against this one.
        leaf: the value of the state where a plan ends: None for 0, "stay" for what holding that state would
            pay until the episode's end, or an array of shape (states,) or (steps + 1, states).
        temperature: above 0, choose by softmax over action values, in units of reward.
        slip: the chance of taking one of the other actions instead. The plan does not foresee it.
    """

    horizon: int | None = parameter(None, 1, whole=True, fit_range=lambda layout: (1, layout.steps or 1))
    replan: str = option("block", "receding")
    value_bias: float = parameter(0.0, -1e6, 1e6, fit_range=(-5, 5), free=False)
    worst_case_weight: float = parameter(0.0, 0, 1, free=False)
    discount: float = parameter(1.0, 0, 1, free=False)
    leaf: str | ArrayLike | None = None
    temperature: float = parameter(0.0, 0, np.inf, fit_range=(0.001, 100), free=False, scale="log", in_rewards=True)
    unbiased: ClassVar[dict[str, object]] = {"bias": 0, "value_bias": 0, "beliefs": "realistic"}
    plotted_along = "horizon"  # by a sweep that varies it

    def make_policy(self) -> Policy:
        choices, rule_at_time = self._plan(keep_action_values=self.temperature > 0)
        if self.temperature:
            with np.errstate(over="ignore"):
                weights = np.exp((choices - choices.max(axis=1, keepdims=True)) / self.temperature)
            choices = weights / weights.sum(axis=1, keepdims=True)
        return Policy(
            choices, rule_at_time.astype(np.uint32), self.actions, self.slip, batched=bool(self.mdp.batch_shape)
        )

    def action_values(self) -> Floats:
        """Return what the agent takes each action to be worth: (steps, states, actions) after any batch axis."""
        values, rule_at_time = self._plan(keep_action_values=True)
        return np.asarray(self.mdp.batch_first(values[rule_at_time].swapaxes(1, 2)))

    def _plan(self, keep_action_values: bool) -> tuple[Any, Any]:
        """Return decision rules, as best actions or as action values, and the one that holds at each time."""
        mdp, times = self.mdp, np.arange(self.mdp.steps)
        horizon = min(self.horizon or mdp.steps, mdp.steps)
        starts = times - times % horizon if self.replan == "block" else times
        ends = np.minimum(starts + horizon, mdp.steps)
        options = {name: getattr(self, name) for name in ("discount", "value_bias", "worst_case_weight")}

        def plan(steps: int, leaf: Floats | None) -> Any:
            if leaf is None and not keep_action_values:
                return best_actions(mdp, steps, **options)
            found = induct(mdp, steps, leaf=leaf, keep_action_values=keep_action_values, **options)
            return found.action_values if keep_action_values else found.actions

        leaf = self._leaf()
        if not callable(leaf):  # then the last steps of the longest plan are every shorter plan
            return plan(horizon, leaf), horizon - (ends - times)

        distinct_ends, firsts, counts = np.unique(ends, return_index=True, return_counts=True)
        if len(firsts) * (horizon * mdp.outcomes.probabilities.size + 1e5) > MAX_BACKUPS:
            raise ValueError(
                f"{len(firsts):,} plans of {horizon:,} steps are over the limit of {MAX_BACKUPS:g} backups"
            )
        page_size = mdp.states * mdp.outcomes.models * (32 * mdp.actions if keep_action_values else 8)
        checks.fits_in_memory(f"a plan for each step of {mdp}", mdp.steps * page_size)
        rules = [
            plan(int(end - first), leaf(int(end)))[:count].copy()
            for end, first, count in zip(distinct_ends, firsts, counts, strict=True)
        ]
        return np.concatenate(rules), times

    def _leaf(self) -> Any:
        """Return the value of the state where a plan ends, as a function of the time if it depends on it."""
        mdp, discount = self.mdp, self.discount
        if self.leaf is None:
            return None
        if isinstance(self.leaf, str):
            checks.one_of("leaf", self.leaf, ["stay"])
            pay = _pay_for_staying(mdp)
            lasting = np.concatenate([[0], np.cumsum(discount ** np.arange(mdp.steps))])
            return lambda end: pay * lasting[mdp.steps - end]
        given = checks.floats("leaf", self.leaf)
        if given.shape == (mdp.states,):
            return given[:, None]
        if given.shape == (mdp.steps + 1, mdp.states):
            return lambda end: given[end, :, None]
        raise ValueError(f"leaf must have shape ({mdp.states},) or {(mdp.steps + 1, mdp.states)}, not {given.shape}")


def _pay_for_staying(mdp: MDP) -> Floats:
    """Return the reward of the best action that surely holds each state, shape (states, models)."""
    table = mdp.outcomes
    leaves = (table.successors != table.rows // mdp.actions)[:, None] & (table.probabilities > 0)
    pay = np.where(table.by_row(np.logical_or, leaves), -np.inf, table.expected_rewards)
    best = np.asarray(pay.reshape(mdp.states, mdp.actions, -1).max(axis=1))
    if np.isinf(best).any():
        state = mdp.state_label(np.argwhere(np.isinf(best))[0, 0])
        raise ValueError(f'leaf="stay" needs an action that surely holds each state, and {state} has none')
    return best
