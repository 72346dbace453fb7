# Built for edge: mapping from the heuristic, dataflow flash.
# Run it with: comet-sim run flash.yaml --arch edge
format: 1
problem:
  io:
    ins: Q, K, V
    outs: O
  dimensions: [B, G, H, M, N, D, L]
  instance:
    B: 1
    G: 2
    H: 1
    M: 67
    N: 67
    D: 8
    L: 8
  operations:
  - name: QK
    computes: sum(Q * K / sqrt(D))
    causal:
      query: M
      key: N
    ins: Q, K
    out: S
    dimensions: [B, G, H, M, N, D]
    tensors:
    - name: Q
      projection: [[[B]], [[G]], [[H]], [[M]], [[D]]]
    - name: K
      projection: [[[B]], [[G]], [[N]], [[D]]]
    - name: S
      projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]
      read-write: true
  - name: ROWMAX
    computes: max(S)
    causal:
      query: M
      key: N
    ins: S
    out: T
    dimensions: [B, G, H, M, N]
    tensors:
    - name: S
      projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]
    - name: T
      projection: [[[B]], [[G]], [[H]], [[M]]]
      read-write: true
  - name: FADE
    computes: exp(Top - max(Top, T))
    ins: Top, T
    out: Fade
    dimensions: [B, G, H, M]
    tensors:
    - name: Top
      projection: [[[B]], [[G]], [[H]], [[M]]]
    - name: T
      projection: [[[B]], [[G]], [[H]], [[M]]]
    - name: Fade
      projection: [[[B]], [[G]], [[H]], [[M]]]
      read-write: true
  - name: TOP
    computes: max(Top, T)
    carry:
      over: N
      initial: -.inf
    ins: Top, T
    out: Top
    dimensions: [B, G, H, M]
    tensors:
    - name: Top
      projection: [[[B]], [[G]], [[H]], [[M]]]
      read-write: true
    - name: T
      projection: [[[B]], [[G]], [[H]], [[M]]]
  - name: SUBEXP
    computes: exp(S - Top)
    causal:
      query: M
      key: N
    ins: S, Top
    out: P
    dimensions: [B, G, H, M, N]
    tensors:
    - name: S
      projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]
    - name: Top
      projection: [[[B]], [[G]], [[H]], [[M]]]
    - name: P
      projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]
      read-write: true
  - name: ROWSUM
    computes: sum(P)
    causal:
      query: M
      key: N
    ins: P
    out: U
    dimensions: [B, G, H, M, N]
    tensors:
    - name: P
      projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]
    - name: U
      projection: [[[B]], [[G]], [[H]], [[M]]]
      read-write: true
  - name: TOTAL
    computes: Total * Fade + U
    carry:
      over: N
      initial: 0
    ins: Total, Fade, U
    out: Total
    dimensions: [B, G, H, M]
    tensors:
    - name: Total
      projection: [[[B]], [[G]], [[H]], [[M]]]
      read-write: true
    - name: Fade
      projection: [[[B]], [[G]], [[H]], [[M]]]
    - name: U
      projection: [[[B]], [[G]], [[H]], [[M]]]
  - name: PV
    computes: sum(P * V)
    causal:
      query: M
      key: N
    ins: P, V
    out: Part
    dimensions: [B, G, H, M, N, L]
    tensors:
    - name: P
      projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]
    - name: V
      projection: [[[B]], [[G]], [[N]], [[L]]]
    - name: Part
      projection: [[[B]], [[G]], [[H]], [[M]], [[L]]]
      read-write: true
  - name: MIX
    computes: Mix * Fade + Part
    carry:
      over: N
      initial: 0
    ins: Mix, Fade, Part
    out: Mix
    dimensions: [B, G, H, M, L]
    tensors:
    - name: Mix
      projection: [[[B]], [[G]], [[H]], [[M]], [[L]]]
      read-write: true
    - name: Fade
      projection: [[[B]], [[G]], [[H]], [[M]]]
    - name: Part
      projection: [[[B]], [[G]], [[H]], [[M]], [[L]]]
  - name: NORMALIZE
    computes: Mix / Total
    ins: Mix, Total
    out: O
    dimensions: [B, G, H, M, L]
    tensors:
    - name: Mix
      projection: [[[B]], [[G]], [[H]], [[M]], [[L]]]
    - name: Total
      projection: [[[B]], [[G]], [[H]], [[M]]]
    - name: O
      projection: [[[B]], [[G]], [[H]], [[M]], [[L]]]
      read-write: true
mapping:
  node_type: DataMovement_Tile
  type: temporal
  tensors: [Q, K, V, O]
  tag: [QK, QK, PV, NORMALIZE]
  target: [DRAM, DRAM, DRAM, DRAM]
  child: [GB, GB, GB, GB]
  precision: [8, 8, 8, 16]
  factors:
  - G=[2,2,2,2] M=[1,1,1,1] N=[1,1,1,1] D=[1,1,1,1] L=[1,1,1,1]
  permutation: GLDNM
  pad: [M]
  subtree:
  - node_type: DataMovement_Tile
    type: spatial
    tensors: [Q, K, V, O]
    tag: [QK, QK, PV, NORMALIZE]
    target: [DRAM, DRAM, DRAM, DRAM]
    child: [GB, GB, GB, GB]
    precision: [8, 8, 8, 16]
    factors:
    - G=[1,1,1,1] M=[2,2,2,2] N=[1,1,1,1] D=[1,1,1,1] L=[1,1,1,1]
    - G=[1,1,1,1] M=[2,2,2,2] N=[1,1,1,1] D=[1,1,1,1] L=[1,1,1,1]
    permutation: GMNDL
    subtree:
    - node_type: DataMovement_Tile
      type: temporal
      tensors: [Q, K, V, O]
      tag: [QK, QK, PV, NORMALIZE]
      target: [GB, GB, GB, GB]
      child: [IB, WB, WB, OB]
      precision: [8, 8, 8, 16]
      factors:
      - G=[1,1,1,1] M=[1,1,1,1] N=[1,1,1,1] D=[1,1,1,1] L=[1,1,1,1]
      permutation: LDNMG
      subtree:
      - node_type: DataMovement_Tile
        type: spatial
        tensors: [Q, K, V, O]
        tag: [QK, QK, PV, NORMALIZE]
        target: [GB, GB, GB, GB]
        child: [IB, WB, WB, OB]
        precision: [8, 8, 8, 16]
        factors:
        - G=[1,1,1,1] M=[2,2,2,2] N=[1,1,1,1] D=[1,1,1,1] L=[1,1,1,1]
        - G=[1,1,1,1] M=[2,2,2,2] N=[1,1,1,1] D=[1,1,1,1] L=[1,1,1,1]
        permutation: GMNDL
        subtree:
        - node_type: inter_tile_binding
          binding: pipeline
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [Q, K, S]
          tag: [QK, QK, QK]
          target: [IB, WB, OB]
          child: [GEMMEngine, GEMMEngine, GEMMEngine]
          precision: [8, 8, 16]
          factors:
          - G=[1,1,1] M=[1,1,1] N=[1,1,1] D=[1,1,1]
          permutation: DNMG
          subtree:
          - node_type: Operation
            name: QK
            type: GEMM
            tensors: [Q, K, S]
            TilePrimitive: G=1 M=5 N=67 D=8
            TileSteps:
              Q: G=1 M=5 N=67 D=8 L=8
              K: G=1 M=5 N=67 D=8 L=8
              S: G=1 M=5 N=67 D=8 L=8
            compute_attributes:
              reduction_dimensions: [M]
              reduction_factors: [5]
              rmw: true
              specd: true
        - node_type: inter_tile_binding
          binding: sequential
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [S, T]
          tag: [ROWMAX, ROWMAX]
          target: [OB, OB]
          child: [SE, SE]
          precision: [16, 16]
          factors:
          - G=[1,1] M=[1,1] N=[1,1]
          permutation: NMG
          subtree:
          - node_type: Operation
            name: ROWMAX
            type: rowmax
            tensors: [S, T]
            TilePrimitive: G=1 M=5 N=67
            TileSteps:
              S: G=1 M=5 N=67 D=8 L=8
              T: G=1 M=5 N=67 D=8 L=8
        - node_type: inter_tile_binding
          binding: sequential
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [Top, T, Fade]
          tag: [FADE, FADE, FADE]
          target: [OB, OB, OB]
          child: [SE, SE, SE]
          precision: [16, 16, 16]
          factors:
          - G=[1,1,1] M=[1,1,1]
          permutation: MG
          subtree:
          - node_type: Operation
            name: FADE
            type: max+add+exp
            tensors: [Top, T, Fade]
            TilePrimitive: G=1 M=5
            TileSteps:
              Top: G=1 M=5 N=67 D=8 L=8
              T: G=1 M=5 N=67 D=8 L=8
              Fade: G=1 M=5 N=67 D=8 L=8
        - node_type: inter_tile_binding
          binding: sequential
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [Top, T]
          tag: [TOP, TOP]
          target: [OB, OB]
          child: [SE, SE]
          precision: [16, 16]
          factors:
          - G=[1,1] M=[1,1]
          permutation: MG
          subtree:
          - node_type: Operation
            name: TOP
            type: max
            tensors: [Top, T]
            TilePrimitive: G=1 M=5
            TileSteps:
              Top: G=1 M=5 N=67 D=8 L=8
              T: G=1 M=5 N=67 D=8 L=8
        - node_type: inter_tile_binding
          binding: sequential
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [S, Top, P]
          tag: [SUBEXP, SUBEXP, SUBEXP]
          target: [OB, OB, OB]
          child: [SE, SE, SE]
          precision: [16, 16, 16]
          factors:
          - G=[1,1,1] M=[1,1,1] N=[1,1,1]
          permutation: NMG
          subtree:
          - node_type: Operation
            name: SUBEXP
            type: add+exp
            tensors: [S, Top, P]
            TilePrimitive: G=1 M=5 N=67
            TileSteps:
              S: G=1 M=5 N=67 D=8 L=8
              Top: G=1 M=5 N=67 D=8 L=8
              P: G=1 M=5 N=67 D=8 L=8
        - node_type: inter_tile_binding
          binding: sequential
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [P, U]
          tag: [ROWSUM, ROWSUM]
          target: [OB, OB]
          child: [SE, SE]
          precision: [16, 16]
          factors:
          - G=[1,1] M=[1,1] N=[1,1]
          permutation: NMG
          subtree:
          - node_type: Operation
            name: ROWSUM
            type: rowsum
            tensors: [P, U]
            TilePrimitive: G=1 M=5 N=67
            TileSteps:
              P: G=1 M=5 N=67 D=8 L=8
              U: G=1 M=5 N=67 D=8 L=8
        - node_type: inter_tile_binding
          binding: pipeline
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [Total, Fade, U]
          tag: [TOTAL, TOTAL, TOTAL]
          target: [OB, OB, OB]
          child: [SE, SE, SE]
          precision: [16, 16, 16]
          factors:
          - G=[1,1,1] M=[1,1,1]
          permutation: MG
          subtree:
          - node_type: Operation
            name: TOTAL
            type: mult+add
            tensors: [Total, Fade, U]
            TilePrimitive: G=1 M=5
            TileSteps:
              Total: G=1 M=5 N=67 D=8 L=8
              Fade: G=1 M=5 N=67 D=8 L=8
              U: G=1 M=5 N=67 D=8 L=8
        - node_type: inter_tile_binding
          binding: pipeline
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [P, V, Part]
          tag: [PV, PV, PV]
          target: [OB, WB, OB]
          child: [GEMMEngine, GEMMEngine, GEMMEngine]
          precision: [16, 8, 16]
          factors:
          - G=[1,1,1] M=[1,1,1] N=[1,1,1] L=[1,1,1]
          permutation: NLMG
          subtree:
          - node_type: Operation
            name: PV
            type: GEMM
            tensors: [P, V, Part]
            TilePrimitive: G=1 M=5 N=67 L=8
            TileSteps:
              P: G=1 M=5 N=67 D=8 L=8
              V: G=1 M=5 N=67 D=8 L=8
              Part: G=1 M=5 N=67 D=8 L=8
            compute_attributes:
              reduction_dimensions: [M]
              reduction_factors: [5]
              rmw: true
              specd: true
        - node_type: inter_tile_binding
          binding: sequential
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [Mix, Fade, Part]
          tag: [MIX, MIX, MIX]
          target: [OB, OB, OB]
          child: [SE, SE, SE]
          precision: [16, 16, 16]
          factors:
          - G=[1,1,1] M=[1,1,1] L=[1,1,1]
          permutation: LMG
          subtree:
          - node_type: Operation
            name: MIX
            type: mult+add
            tensors: [Mix, Fade, Part]
            TilePrimitive: G=1 M=5 L=8
            TileSteps:
              Mix: G=1 M=5 N=67 D=8 L=8
              Fade: G=1 M=5 N=67 D=8 L=8
              Part: G=1 M=5 N=67 D=8 L=8
        - node_type: DataMovement_Tile
          type: temporal
          tensors: [Mix, Total, O]
          tag: [NORMALIZE, NORMALIZE, NORMALIZE]
          target: [OB, OB, OB]
          child: [SE, SE, SE]
          precision: [16, 16, 16]
          factors:
          - G=[1,1,1] M=[1,1,1] L=[1,1,1]
          permutation: LMG
          subtree:
          - node_type: Operation
            name: NORMALIZE
            type: div
            tensors: [Mix, Total, O]
            TilePrimitive: G=1 M=5 L=8
            TileSteps:
              Mix: G=1 M=5 N=67 D=8 L=8
              Total: G=1 M=5 N=67 D=8 L=8
              O: G=1 M=5 N=67 D=8 L=8
