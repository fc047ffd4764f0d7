"""Every agent in every world: specs, scoring, training, workers and the store."""
