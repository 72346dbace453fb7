"""Shipped workloads and compilers' files, as problems, graphs of operations and kernels."""
