"""Simulate compound operations on spatial ML accelerators."""
