"""A system to trajectories and their quantities."""
