# K is split over two clusters, which add up their parts; M and N are split over their cores.
const: {M_t: 2, K_core: 2, M_pe: 16, ORDER: KNM}
mapping:
  node_type: DataMovement_Tile
  type: temporal
  tensors: [A, B, E]
  tag: [GEMM, GEMM, EXP]
  target: [DRAM, DRAM, DRAM]
  child: [GB, GB, GB]
  precision: [8, 8, 16]
  factors:
    - M=[M_t,M_t,M_t] N=[1,1,1] K=[1,1,1]
  permutation: ORDER
  subtree:
    - node_type: DataMovement_Tile
      type: spatial
      tensors: [A, B, E]
      tag: [GEMM, GEMM, EXP]
      target: [DRAM, DRAM, DRAM]
      child: [GB, GB, GB]
      precision: [8, 8, 16]
      factors:
        - M=[1,1,1] N=[1,1,1] K=[2,2,1]
        - M=[1,1,1] N=[1,1,1] K=[1,1,1]
      permutation: MNK
      subtree:
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [A, B, C, C, E]
          tag: [GEMM, GEMM, GEMM, EXP, EXP]
          target: GB
          child: [IB, WB, OB, OB, OB]
          precision: [8, 8, 16, 16, 16]
          factors: M=1 N=1 K=1
          permutation: MNK
          subtree:
            - {node_type: inter_tile_binding, binding: pipeline}
            - node_type: DataMovement_Tile
              type: spatial
              tensors: [A, B, C]
              tag: GEMM
              target: GB
              child: [IB, WB, OB]
              precision: [8, 8, 16]
              factors: [M=2, N=2]
              subtree:
                - node_type: DataMovement_Tile
                  type: temporal
                  tensors: [A, B, C]
                  tag: GEMM
                  target: [IB, WB, OB]
                  child: GEMMEngine
                  precision: [8, 8, 16]
                  rmw: [false, false, true]
                  factors: K=K_core
                  permutation: K
                  subtree:
                    - node_type: Operation
                      name: GEMM
                      type: GEMM
                      tensors: [A, B, C]
                      TilePrimitive: M=M_pe N=32 K=32
                      TileSteps:
                        A: M=M_pe N=32 K=32
                        B: M=M_pe N=32 K=32
                        C: M=M_pe N=32 K=32
                      compute_attributes:
                        reduction_dimensions: [M]
                        reduction_factors: [M_pe]
                        rmw: true
                        specd: true
            - {node_type: inter_tile_binding, binding: sequential}
            - node_type: CollectiveOperation
              type: reduction
              reduction_op: add
              target: GB
              child: GB
              dimension: K
              in_tensor: C
              out_tensor: C
              precision: 16
              src: [GB]
              dest: [GB]
              wb_output: false
            - node_type: DataMovement_Tile
              type: spatial
              tensors: [C, E]
              tag: EXP
              target: GB
              child: OB
              precision: 16
              factors: [M=2, N=2]
              subtree:
                - node_type: DataMovement_Tile
                  type: temporal
                  tensors: [C, E]
                  tag: EXP
                  target: OB
                  child: SE
                  precision: 16
                  factors: M=M_pe
                  permutation: M
                  subtree:
                    - node_type: Operation
                      name: EXP
                      type: exp
                      tensors: [C, E]
                      TilePrimitive: M=1 N=32
                      TileSteps: {C: M=1 N=32 K=K, E: M=1 N=32 K=K}
