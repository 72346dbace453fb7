# Two workloads on separate halves of one chip, which share its DRAM.
#   comet-sim run --arch edge --workload two-tenants
scenario:
  workloads:
    - {name: prefill, workload: gemm, const: {M: 1024, N: 1024, K: 1024}, clusters: [0, 1]}
    - {name: decode, workload: gemm, const: {M: 8, N: 4096, K: 4096}, clusters: [2, 3]}
