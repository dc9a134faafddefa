"""The four criteria, for one model and over a sweep."""
