"""Other libraries' policies as agents."""
