"""Finds loops that have become periodic, and moves them forward by whole periods."""
