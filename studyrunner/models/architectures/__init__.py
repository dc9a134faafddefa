"""The built-in networks, and the wrapper for a user's own."""
