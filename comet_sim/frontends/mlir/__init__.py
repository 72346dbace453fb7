"""MLIR text: TOSA models and PTO kernels."""
