"""Runs a program on a machine, with simpy."""
