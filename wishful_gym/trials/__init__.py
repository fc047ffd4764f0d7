"""People's choices, read from files."""
