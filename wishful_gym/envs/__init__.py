"""The worlds, as Gymnasium envs and vector envs."""
