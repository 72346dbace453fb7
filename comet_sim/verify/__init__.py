"""Runs a lowered program on numbers, and compares with the same operations done untiled."""
