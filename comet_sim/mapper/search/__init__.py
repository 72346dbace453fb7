"""Finds the best mapping: bounds prune, and the simulator decides."""
