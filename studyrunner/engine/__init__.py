"""The step graph, the store and the executors."""
