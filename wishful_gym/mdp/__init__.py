"""Finite Markov decision processes: the model, backward induction and exact evaluation."""
