"""A model and trajectories to results."""
