"""Chooses mappings: the builder, tuned tables and the search."""
