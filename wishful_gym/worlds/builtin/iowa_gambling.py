"""The Iowa gambling task of Bechara, Damasio, Damasio & Anderson (1994)."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import TYPE_CHECKING

from wishful_gym.core import checks
from wishful_gym.core.fields import option, parameter
from wishful_gym.mdp.lotteries import Lotteries, lottery_mdp
from wishful_gym.worlds.pictures import Curves, Past, Timeline, in_blocks
from wishful_gym.worlds.screens import Screen, as_cards, dollars, won
from wishful_gym.worlds.table import TableTask

if TYPE_CHECKING:
    import pandas as pd

LOSSES = (
    ((0, 0.5), (150, 0.1), (200, 0.1), (250, 0.1), (300, 0.1), (350, 0.1)),
    ((0, 0.9), (1250, 0.1)),
    ((0, 0.5), (25, 0.125), (50, 0.25), (75, 0.125)),
    ((0, 0.9), (250, 0.1)),
)


class IowaGambling(TableTask):
    """Four decks of cards. The two that win most also lose most, and lose in the long run.

    ## Observation
    `Discrete(1)`: always 0.

    ## Actions and reward
    Action a draws from deck a, and pays its win less a loss that is drawn at random. Cards are independent, where
    the original study dealt them in a fixed order.

    ## Episode end
    Truncated after `steps`.

    ## Arguments
    - `steps`: the number of cards.
    - `wins`: what every card of each deck wins.
    - `losses`: for each deck, a list of (loss, probability).
    - `reward_unit`: "hundreds", or "dollars".
    """

    steps: int = parameter(100, 1, checks.MAX_STEPS, whole=True)
    wins: Sequence[float] = (100, 100, 50, 50)
    losses: Lotteries = LOSSES
    reward_unit: str = option("hundreds", "dollars")

    standard_models = ("ProspectValence",)

    def prepare(self) -> None:
        lottery_mdp(self.losses)  # which checks them
        wins, unit = checks.floats("wins", self.wins), 100 if self.reward_unit == "hundreds" else 1
        if wins.shape != (len(self.losses),) or len(wins) > len(ascii_uppercase):
            raise ValueError(f"wins must have a number for each of the {len(self.losses)} decks, of at most 26")
        decks = [[((win - loss) / unit, odds) for loss, odds in it] for win, it in zip(wins, self.losses, strict=True)]
        names = [f"deck {letter}" for letter in ascii_uppercase[: len(decks)]]
        self.follow(lottery_mdp(decks, self.steps, names), clocked=False)

    def signature(self, steps: "pd.DataFrame") -> Curves:
        """The share of cards from each deck, in each fifth of the game."""
        lines = {name: steps["action"] == deck for deck, name in enumerate(self.action_names)}
        return Curves("card", in_blocks(steps["t"], self.steps, 5), "share of cards", lines)

    def draw(self, past: Past) -> Timeline:
        return replace(super().draw(past), legend={"filled": "a net gain", "hollow": "no gain, or a loss"})

    def instructions(self) -> str:
        return (
            "Draw cards from the decks, one at a time. A card can win money or lose it.\n\n"
            "Some decks are better than others. You may switch whenever you like. Try to win as much as you can."
        )

    def screen(self, past: Past) -> Screen:
        unit = 100 if self.reward_unit == "hundreds" else 1
        net = unit * past.latest[-1].reward if past.latest else 0
        screen = as_cards(super().screen(past), "Deck")
        return replace(screen, outcome=won(net, dollars(abs(net))), total=f"Total: {dollars(unit * past.total)}")
