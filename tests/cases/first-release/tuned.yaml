# Tuned mappings for comet-sim, read with --tuned. Loops are listed outermost first.
format: 1
tuned:
- arch: edge
  sizes: M=37 N=1021 K=300
  fingerprint: x0a856b22b5b
  stages:
  - operations: [GEMM]
    dataflow: unfused
    temporal:
      DRAM: N=16
    spatial:
      DRAM: M=2 N=2
      GB: N=4
- arch: wormhole
  sizes: M=64 N=96 K=2018
  chips: '2'
  fingerprint: x4bd0fb188be
  stages:
  - operations: [GEMM]
    dataflow: split-k
    temporal: {}
    spatial:
      DRAM: K=8 M=2 N=4
- arch: cloud
  sizes: M=8 N=256 K=64
  dataflow: distributed
  fingerprint: x9d439869989
  stages:
  - operations: [GEMM, ROWMAX, SUB, EXP, ROWSUM, DIV]
    dataflow: distributed
    temporal: {}
    spatial:
      DRAM: M=8 N=2
      GB: N=16
    binding: sequential
- arch: edge
  sizes: B=1 G=2 H=1 M=26 N=26 D=4 L=4
  chips: '2'
  fingerprint: x8a493a81220
  stages:
  - operations: [QK, ROWMAX, SUB, EXP, ROWSUM, DIV, PV]
    dataflow: flash
    temporal: {}
    spatial:
      DRAM: G=2 L=2
      GB: L=2
    binding: pipeline
- arch: edge
  sizes: B=1 G=2 H=2 M=16 N=16 D=8 L=8 E=32 F=48
  fingerprint: xc1147c7fcf7
  stages:
  - operations: [SUMSQ1, RSQRT1, SCALE1, QUERY, KEY, VALUE]
    dataflow: rows
    temporal: {}
    spatial:
      DRAM: M=2 G=2
      GB: M=4
    binding: pipeline
  - operations: [QK, ROWMAX, SUB, EXP, ROWSUM, DIV, PV]
    dataflow: rows
    temporal: {}
    spatial:
      DRAM: G=2 M=2
      GB: H=2 M=2
    binding: pipeline
  - operations: [PROJECT, ADD1, SUMSQ2, RSQRT2, SCALE2, GATE, UP, SILU]
    dataflow: rows
    temporal: {}
    spatial:
      DRAM: M=2 F=2
      GB: M=4
    binding: pipeline
  - operations: [DOWN, ADD2]
    dataflow: rows
    temporal: {}
    spatial:
      DRAM: M=4
      GB: E=2 M=2
    binding: pipeline
- arch: edge
  sizes: M=12 N=64 K=32 L=32
  chips: 3
  fingerprint: xa4f309a4fb3
  stages:
  - operations: [GATE, UP, SILU, DOWN]
    dataflow: distributed
    temporal: {}
    spatial:
      DRAM: M=2 N=2
      GB: N=4
    binding: pipeline
