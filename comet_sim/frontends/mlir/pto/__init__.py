"""PTO communication kernels, interpreted once for each rank."""

from comet_sim.frontends.mlir.pto.read import read_kernel

__all__ = ["read_kernel"]
