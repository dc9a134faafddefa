"""The search for a short formula that a model follows."""
