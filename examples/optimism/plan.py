"""What would be registered in advance: the model, the guessed population, and the guessed effect.

The numbers are guesses. No person has taken part in this study.
"""

from pathlib import Path

STUDY = Path(__file__).with_name("study.toml")

# A model that lacks risk aversion or slips can take them for an effect on bias.
AGENT, FREE = "JobSeeker", ["curvature", "slip"]
POPULATION = {
    "bias": (0.4, 0.5),
    "horizon": range(2, 13),
    "temperature": [0.02, 0.05, 0.1, 0.15, 0.2],
    "curvature": (0.85, 0.2),
    "slip": (0.02, 0.02),
}

# The hypothesis: people are more wishful in long careers than in short ones.
EFFECTS = {"bias": "length"}
PLANTED = {"bias": {"length=long": (0.2, 0.3)}}
