"""The promises that every world and every agent must keep, as checks that users can run on their own."""
