"""Turns what a user names (files, dictionaries, shipped names and settings) into a job."""
