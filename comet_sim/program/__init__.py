"""The small language that the simulator runs."""
