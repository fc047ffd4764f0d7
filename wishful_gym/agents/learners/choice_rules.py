"""The three learners of Belavkin (2005). They share one memory, and differ only in how they choose."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wishful_gym import checks
from wishful_gym.agents.learners.base import Learner
from wishful_gym.agents.learners.choosing import greedy, normalise, total_of
from wishful_gym.checks import TIE_TOLERANCE, Floats
from wishful_gym.fields import SLIP_RANGE, constant, option, parameter, table
from wishful_gym.mdp.lotteries import Lotteries, lottery_mdp

STATES, UTILITIES, BINARY = range(3)
MEMORIES = ("states", "utilities", "binary")


class ChoiceRule(Learner):
    """Counts how often each outcome followed each state and action.

    Args:
        memory: what an outcome is. "utilities": the reward's value. "binary": success (a reward above 0) or
            failure. "states": the next state, worth the mean reward received on arriving there.
        prior: the count that every entry starts with. A row with no weight reads as uniform.
        reward_values: the rewards that can occur, if the world does not publish them.
        slip: the chance of taking one of the other actions instead.
    """

    memory: str = option("utilities", "states", "binary")
    prior: float = parameter(0.1, 0, 1e12, fit_range=(0.001, 100), scale="log")
    reward_values: ArrayLike | None = None

    kind: int = constant()
    outcomes: int = constant()
    payoffs: Floats = constant()
    counts: Floats = table("states", "actions", "outcomes")
    # A row for each outcome: its utility, the reward and arrivals behind that, and the outcome of this rank.
    ledger: Floats = table("outcomes", 4)

    def prepare(self) -> None:
        self.kind = MEMORIES.index(self.memory)
        given = self.reward_values
        known = self.world.reward_values if given is None else np.unique(checks.floats("reward_values", given))
        if self.kind == STATES:
            self.payoffs = np.zeros(self.states)
        elif self.kind == BINARY:
            if known is not None and len(np.unique(known > 0)) < 2:
                raise ValueError('memory="binary" needs a world with both rewards above 0 and others')
            self.payoffs = np.array([0.0, 1.0])
        elif known is None or not len(known) or (given is None and self.world.models > 1):
            raise ValueError('memory="utilities" needs to know which rewards can occur: give reward_values')
        else:
            self.payoffs = np.array(known)
        self.outcomes = len(self.payoffs)

    def begin(self) -> None:
        for outcome in range(self.outcomes):
            self.ledger[outcome, UTILITY], self.ledger[outcome, RANKED] = self.payoffs[outcome], outcome
            for state in range(self.states):
                for action in range(self.actions):
                    self.counts[state, action, outcome] = self.prior

    def update(self, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
        if self.kind == STATES:
            outcome = next_state
            record_arrival(self.ledger, outcome, reward)
        elif self.kind == BINARY:
            outcome = int(reward > 0)
        else:
            outcome = index_of(self.payoffs, reward)
        self.counts[state, action, outcome] += 1

    def information(self) -> float:
        return mutual_information(self.counts)

    def mutual_information(self) -> float:
        """Return H(state) + H(action) + H(outcome) - H(all three) of the memory, prior included, in nats."""
        return float(self.information())

    @classmethod
    def on_described(cls, lotteries: Lotteries, memory: str = "utilities") -> Floats:
        """Return the rule's probabilities of choosing lotteries whose odds it is told, with no learning."""
        mdp = lottery_mdp(lotteries)
        agent = cls(mdp, memory=checks.one_of("memory", memory, ["utilities", "binary"]), prior=0)
        listed = mdp.outcomes
        for lottery, odds, payoff in zip(listed.rows, listed.probabilities.flat, listed.rewards.flat, strict=True):
            if odds:
                outcome = int(payoff > 0) if memory == "binary" else index_of(agent.payoffs, payoff)
                agent.counts[0, lottery, outcome] += odds
        agent.probabilities(0, out := np.zeros(mdp.actions))  # in plain Python: one call would not repay compiling
        return out


UTILITY, REWARD, ARRIVALS, RANKED = range(4)


class MaxExpectedUtility(ChoiceRule):
    """Takes the action with the highest expected utility, and splits ties evenly."""

    slip: float = parameter(0.0, 0, 1, fit_range=SLIP_RANGE)  # fitted by default: the rule itself never errs

    def probabilities(self, state: int, out: Floats) -> None:
        for action in range(self.actions):
            floor, scale = as_odds(self.counts[state, action])
            for outcome in range(self.outcomes):
                out[action] += (floor + scale * self.counts[state, action, outcome]) * self.ledger[outcome, UTILITY]
        greedy(out, utility_scale(self.ledger))


class RandomUtility(ChoiceRule):
    """Draws one outcome for each action, and takes the action whose draw is best."""

    nodes: Floats = constant()
    workspace: Floats = table("actions", 5)

    def prepare(self) -> None:
        from scipy.special import roots_sh_legendre

        super().prepare()
        self.nodes = np.ascontiguousarray(np.transpose(roots_sh_legendre((self.actions + 1) // 2)))

    def probabilities(self, state: int, out: Floats) -> None:
        # Break ties by a uniform x drawn for each action. An action then wins at utility u with probability
        # P(it draws u) * the integral over x of the product, over the others, of P(below u) + x * P(at u).
        # That integrand is a polynomial, which Gauss-Legendre nodes integrate exactly.
        floor, scale, below, level, partial = range(5)
        work, rank = self.workspace, 0
        for action in range(self.actions):
            work[action, floor], work[action, scale] = as_odds(self.counts[state, action])
            work[action, below] = work[action, level] = 0.0
        while rank < self.outcomes:
            first, rank = rank, end_of_tie(self.ledger, rank)
            for action in range(self.actions):
                work[action, below] += work[action, level]
                count = 0.0
                for tied in range(first, rank):
                    count += self.counts[state, action, ranked(self.ledger, tied)]
                work[action, level] = (rank - first) * work[action, floor] + count * work[action, scale]
            for node in range(len(self.nodes)):
                x, product = self.nodes[node, 0], self.nodes[node, 1]
                for action in range(self.actions):
                    work[action, partial] = product
                    product *= work[action, below] + x * work[action, level]
                product = 1.0
                for action in range(self.actions - 1, -1, -1):
                    out[action] += work[action, level] * work[action, partial] * product
                    product *= work[action, below] + x * work[action, level]


class RandomAction(ChoiceRule):
    """Aims at the best outcome, and draws the action in proportion to how often each has led there."""

    def probabilities(self, state: int, out: Floats) -> None:
        first = self.outcomes - 1
        while first > 0 and tie(self.ledger, first - 1):
            first -= 1
        for rank in range(first, self.outcomes):
            led_there = self.counts[state, :, ranked(self.ledger, rank)]
            floor, scale = as_odds(led_there)
            for action in range(self.actions):
                out[action] += floor + scale * led_there[action]
        if first < self.outcomes - 1:
            normalise(out)


def as_odds(counts: Floats) -> tuple[float, float]:
    """Return the floor and scale that turn counts into probabilities."""
    total = total_of(counts)
    return (0.0, 1 / total) if total > 1e-300 else (1 / len(counts), 0.0)


def ranked(ledger: Floats, rank: int) -> Any:
    """Return the outcome of this rank, from the worst up."""
    return min(np.uint32(ledger[rank, RANKED]), np.uint32(len(ledger) - 1))


def utility_at(ledger: Floats, rank: int) -> Any:
    return ledger[ranked(ledger, rank), UTILITY]


def utility_scale(ledger: Floats) -> Any:
    return max(abs(utility_at(ledger, 0)), abs(utility_at(ledger, len(ledger) - 1)))


def tie(ledger: Floats, rank: int) -> Any:
    """Whether the outcome of this rank is as good as the next."""
    lower, higher = utility_at(ledger, rank), utility_at(ledger, rank + 1)
    return higher - lower <= TIE_TOLERANCE * abs(higher)


def end_of_tie(ledger: Floats, rank: int) -> int:
    while rank + 1 < len(ledger) and tie(ledger, rank):
        rank += 1
    return rank + 1


def record_arrival(ledger: Floats, outcome: int, reward: float) -> None:
    ledger[outcome, REWARD] += reward
    ledger[outcome, ARRIVALS] += 1
    ledger[outcome, UTILITY] = ledger[outcome, REWARD] / ledger[outcome, ARRIVALS]
    for rank in range(1, len(ledger)):  # an insertion sort, since at most one outcome is out of place
        while rank > 0 and utility_at(ledger, rank - 1) > utility_at(ledger, rank):
            ledger[rank - 1, RANKED], ledger[rank, RANKED] = ledger[rank, RANKED], ledger[rank - 1, RANKED]
            rank -= 1


def index_of(payoffs: Floats, reward: float) -> int:
    """Return the payoff's place in rising order. A reward that passed through float32 still finds it."""
    index = 0
    for above in range(1, len(payoffs)):
        index += 2 * reward > payoffs[above - 1] + payoffs[above]
    if abs(payoffs[index] - reward) > 1e-6 * abs(reward):
        raise ValueError("the agent got a reward that is not among its reward_values")
    return index


def mutual_information(counts: Floats) -> float:
    """Return H(X) + H(Y) + H(Z) - H(X, Y, Z), in nats, of a table of counts with three axes."""
    total, joint, marginal = 0.0, 0.0, 0.0
    for count in counts.flat:
        total, joint = total + count, joint + x_log_x(count)
    for index in range(counts.shape[0]):
        marginal += x_log_x(counts[index].sum())
    for index in range(counts.shape[1]):
        marginal += x_log_x(counts[:, index].sum())
    for index in range(counts.shape[2]):
        marginal += x_log_x(counts[:, :, index].sum())
    return max(0.0, 2 * math.log(total) + (joint - marginal) / total) if total else 0.0


def x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0
