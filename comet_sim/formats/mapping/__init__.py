"""Reads the value of `mapping`, and checks its structure. `spec.plan` checks that it can run."""
