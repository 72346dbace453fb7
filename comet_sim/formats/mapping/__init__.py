"""Reads the value of `mapping`, and checks its structure. `plan` checks that it can run."""
