"""Architectures with named sites, and training."""
