"""Simulate people who learn more from good news than from bad, and see whether fitting can tell."""

import gymnasium as gym

import wishful_gym as wg
from wishful_gym.agents import QLearning

env = gym.make("Lottery-v0", lotteries=[[(1, 0.4), (0, 0.6)], [(1, 0.25), (0, 0.75)]], steps=400)
person = QLearning(env, learning_rate=0.4, negative_learning_rate=0.1, temperature=0.2)
trials = wg.simulate(person, env, runs=20, record=True).trials()

one_rate, two_rates = "QLearning", "QLearning(negative_learning_rate=free)"
fit = wg.fit(trials, [one_rate, two_rates, "RandomAction"], out="results/simulated_people")
print(fit)

estimates = fit.table.loc[fit.table["agent"] == two_rates, ["learning_rate", "negative_learning_rate", "temperature"]]
print(f"\nMedian estimates, against the true 0.4, 0.1 and 0.2:\n{estimates.median().to_string()}")
print("See results/simulated_people/report.html")
