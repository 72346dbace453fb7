# C = A B, then E = C D.
const:
  M: 512  # rows of A and C
  N: 1024  # columns of B and C
  K: 128  # columns of A, rows of B
  L: K  # columns of D and E
problem:
  io:
    ins: A, B, D
    outs: E
  dimensions: [M, N, K, L]
  instance: {M: M, N: N, K: K, L: L}
  operations:
  - name: GEMM1
    computes: sum(A * B)
    ins: A, B
    out: C
    dimensions: [M, N, K]
    tensors:
    - {name: A, projection: [[[M]], [[K]]]}
    - {name: B, projection: [[[K]], [[N]]]}
    - {name: C, projection: [[[M]], [[N]]], read-write: true}
  - name: GEMM2
    computes: sum(C * D)
    ins: C, D
    out: E
    dimensions: [M, L, N]
    tensors:
    - {name: C, projection: [[[M]], [[N]]]}
    - {name: D, projection: [[[N]], [[L]]]}
    - {name: E, projection: [[[M]], [[L]]], read-write: true}
