"""Reads a tt-mlir system descriptor into the keys of an ordinary hardware file."""
