"""Questions that take several runs to answer, and the worker processes that share the runs."""
