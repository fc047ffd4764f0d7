"""Sweeps of agents over worlds: specs, scoring, resuming, result tables and TensorBoard logs."""
