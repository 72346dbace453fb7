# C = A B.
const:
  M: 1024  # rows of A and C
  N: 1024  # columns of B and C
  K: 1024  # columns of A, rows of B
  batch: 1  # independent products; above 1, every tensor gets a first dimension G
problem:
  io:
    ins: A, B
    outs: C
  dimensions: [M, N, K]
  instance: {M: M, N: N, K: K}
  operations:
  - name: GEMM
    computes: sum(A * B)
    ins: A, B
    out: C
    dimensions: [M, N, K]
    tensors:
    - {name: A, projection: [[[M]], [[K]]]}
    - {name: B, projection: [[[K]], [[N]]]}
    - {name: C, projection: [[[M]], [[N]]], read-write: true}
