# TileFlow's tiling of the workload gemm-gemm, (A B) D. For each `tile_M` rows, the first product
# runs over all N in steps of `tile_K`, and then the second in steps of `tile_N`. The constants
# `tiles_M`, `tiles_K` and `tiles_N` count those steps, and `folds_*` the array's passes in one.
# `parts_N` cuts B in two where one step would cover it; see `tileflow_job`.
mapping:
  <<: &tile {node_type: DataMovement_Tile, type: temporal, precision: 16, permutation: KNLM}
  target: DRAM
  child: Buffer
  tensors: [A, B, D, E]
  tag: [GEMM1, GEMM1, GEMM2, GEMM2]
  factors: M=tiles_M
  subtree:
  - {node_type: inter_tile_binding, binding: pipeline}
  - <<: &first {<<: *tile, tag: GEMM1}
    target: DRAM
    child: Buffer
    tensors: [A, B]
    factors: K=tiles_K N=parts_N
    subtree:
    - <<: *first
      target: Buffer
      child: Array
      tensors: [A, B, C]
      factors: K=folds_K N=folds_N
      subtree:
      - node_type: Operation
        name: GEMM1
        type: GEMM
        TilePrimitive: M=tile_M K=16 N=16
        TileSteps: {A: M=tile_M K=16, B: K=16 N=16, C: M=tile_M N=16}
  - <<: &second {<<: *tile, tag: GEMM2, permutation: NLKM}
    target: DRAM
    child: Buffer
    tensors: [D, E]
    factors: N=tiles_N
    subtree:
    - <<: *second
      target: Buffer
      child: Array
      tensors: [C, D, E]
      factors: N=folds_tile_N L=folds_L
      subtree:
      - node_type: Operation
        name: GEMM2
        type: GEMM
        TilePrimitive: M=tile_M N=16 L=16
        TileSteps: {C: M=tile_M N=16, D: N=16 L=16, E: M=tile_M L=16}
