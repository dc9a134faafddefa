"""Regressions that several analyses share."""
