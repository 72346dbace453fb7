"""Simulates a job again with each likely limit relaxed, and ranks the changes by their gain."""
