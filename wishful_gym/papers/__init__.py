"""The two papers: their experiments, claims and figures."""
