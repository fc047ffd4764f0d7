"""Fitting agents to choices: trial files, likelihoods, model comparison and recovery."""
