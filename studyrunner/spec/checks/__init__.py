"""Checks across the parts of a study."""
