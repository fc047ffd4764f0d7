"""The trained RL baselines in the job market, scored exactly. They are stored as tables, so this needs no torch.

To train one again: wishful-gym run --env JobMarket-v0 --agent ppo --seeds 5
"""

import gymnasium as gym

import wishful_gym as wg

env = gym.make("JobMarket-v0")
optimum = wg.solve(env).start_value
for name in wg.zoo.ALGORITHMS:
    shares = [wg.expected_return(wg.zoo.load(name, env, training=number), env) / optimum for number in range(5)]
    steps = wg.zoo.settings(name, "JobMarket-v0")["total_timesteps"]
    print(f"{name} after {steps:,} steps, as a share of the optimum:", ", ".join(f"{it:.1%}" for it in shares))
