# Cases in which comet-sim search beat the heuristic by over 3%. Loops are listed outermost first.
format: 1
tuned:
- arch: edge
  sizes: M=512 N=1024 K=128 L=128
  fingerprint: x7fa9c3ab20d
  stages:
  - operations: [GEMM1, GEMM2]
    dataflow: rows
    temporal:
      DRAM: N=16
    spatial:
      DRAM: M=4
      GB: M=4
    binding: pipeline
- arch: hbm
  sizes: M=77 N=3072 K=768
  fingerprint: xcacc21871d6
  stages:
  - operations: [GEMM]
    dataflow: unfused
    temporal:
      DRAM: N=2 K=3
    spatial:
      DRAM: N=16
      GB: M=7 N=2
- arch: hbm
  sizes: M=257 N=4096 K=1024
  fingerprint: xcacc21871d6
  stages:
  - operations: [GEMM]
    dataflow: unfused
    temporal:
      DRAM: K=8
    spatial:
      DRAM: N=16
      GB: M=4 N=4
- arch: hbm
  sizes: M=64 N=1280 K=5120
  fingerprint: xcacc21871d6
  stages:
  - operations: [GEMM]
    dataflow: unfused
    temporal:
      DRAM: K=20
    spatial:
      DRAM: N=16
      GB: N=5
- arch: hbm
  sizes: M=1024 N=5120 K=640
  fingerprint: xcacc21871d6
  stages:
  - operations: [GEMM]
    dataflow: split-k
    temporal:
      DRAM: N=20
    spatial:
      DRAM: N=4 M=4
      GB: M=4 N=2 K=2
