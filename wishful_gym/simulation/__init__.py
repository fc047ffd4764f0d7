"""Scoring an agent in a world: exactly where that can be done, and by sampling where it cannot."""
