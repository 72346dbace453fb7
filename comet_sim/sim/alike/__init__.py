"""Simulates one of several clusters that run the same code, and copies its rows to the others."""
