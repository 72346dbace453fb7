"""Simulates every combination of some design points, workloads and values."""
