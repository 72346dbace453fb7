"""The part of a search that loads inputs: its entry point, and mapping templates."""
