"""Fitting networks to predict the next observation."""
