"""The command line."""

from wishful_gym.cli.commands import app, main

__all__ = ["app", "main"]
