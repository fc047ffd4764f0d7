"""Agents that plan, and what they believe."""
