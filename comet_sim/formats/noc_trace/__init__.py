"""Tenstorrent's NoC traces: one JSON array of the events that the device profiler recorded."""
