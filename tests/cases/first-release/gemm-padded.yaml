# Built for edge: mapping from the heuristic, dataflow unfused.
# Run it with: comet-sim run gemm-padded.yaml --arch edge
format: 1
problem:
  io:
    ins: A, B
    outs: C
  dimensions: [M, N, K]
  instance:
    M: 37
    N: 1021
    K: 300
  operations:
  - name: GEMM
    computes: sum(A * B)
    ins: A, B
    out: C
    dimensions: [M, N, K]
    tensors:
    - name: A
      projection: [[[M]], [[K]]]
    - name: B
      projection: [[[K]], [[N]]]
    - name: C
      projection: [[[M]], [[N]]]
      read-write: true
mapping:
  node_type: DataMovement_Tile
  type: temporal
  tensors: [A, B, C]
  tag: [GEMM, GEMM, GEMM]
  target: [DRAM, DRAM, DRAM]
  child: [GB, GB, GB]
  precision: [8, 8, 16]
  factors:
  - M=[1,1,1] N=[16,16,16] K=[1,1,1]
  permutation: NKM
  pad: [M, N]
  subtree:
  - node_type: DataMovement_Tile
    type: spatial
    tensors: [A, B, C]
    tag: [GEMM, GEMM, GEMM]
    target: [DRAM, DRAM, DRAM]
    child: [GB, GB, GB]
    precision: [8, 8, 16]
    factors:
    - M=[2,2,2] N=[1,1,1] K=[1,1,1]
    - M=[1,1,1] N=[2,2,2] K=[1,1,1]
    permutation: MNK
    subtree:
    - node_type: DataMovement_Tile
      type: temporal
      tensors: [A, B, C]
      tag: [GEMM, GEMM, GEMM]
      target: [GB, GB, GB]
      child: [IB, WB, OB]
      precision: [8, 8, 16]
      factors:
      - M=[1,1,1] N=[1,1,1] K=[1,1,1]
      permutation: KNM
      subtree:
      - node_type: DataMovement_Tile
        type: spatial
        tensors: [A, B, C]
        tag: [GEMM, GEMM, GEMM]
        target: [GB, GB, GB]
        child: [IB, WB, OB]
        precision: [8, 8, 16]
        factors:
        - M=[1,1,1] N=[2,2,2] K=[1,1,1]
        - M=[1,1,1] N=[2,2,2] K=[1,1,1]
        permutation: MNK
        subtree:
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [A, B, C]
          tag: [GEMM, GEMM, GEMM]
          target: [IB, WB, OB]
          child: [GEMMEngine, GEMMEngine, GEMMEngine]
          precision: [8, 8, 16]
          factors:
          - M=[1,1,1] N=[1,1,1] K=[2,2,2]
          permutation: KNM
          subtree:
          - node_type: Operation
            name: GEMM
            type: GEMM
            tensors: [A, B, C]
            TilePrimitive: M=19 N=8 K=150
            TileSteps:
              A: M=19 N=8 K=150
              B: M=19 N=8 K=150
              C: M=19 N=8 K=150
            compute_attributes:
              reduction_dimensions: [M]
              reduction_factors: [19]
              rmw: true
              specd: true
