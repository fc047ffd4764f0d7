"""Worlds and agents by name, ours and users'."""
