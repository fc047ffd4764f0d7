"""What a world is, and one file for each of ours."""
