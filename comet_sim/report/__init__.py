"""Traces reduced to latency, energy, utilization and explanations."""
