"""Frozen descriptions of hardware, problems, mappings and scenarios."""
