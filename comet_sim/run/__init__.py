"""A job taken through lowering and simulation to its result."""
