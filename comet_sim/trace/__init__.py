"""The timeline of a run, as NumPy columns with exact counters."""
