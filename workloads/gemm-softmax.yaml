# C = A B, then H = the softmax of each row of C, in COMET's five steps.
const:
  M: 64  # rows of A and C
  N: 4096  # columns of B and C
  K: 128  # columns of A, rows of B
problem:
  io:
    ins: A, B
    outs: H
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
  - name: ROWMAX
    computes: max(C)
    ins: C
    out: D
    dimensions: [M, N]
    tensors:
    - {name: C, projection: [[[M]], [[N]]]}
    - {name: D, projection: [[[M]]], read-write: true}
  - name: SUB
    computes: C - D
    ins: C, D
    out: E
    dimensions: [M, N]
    tensors:
    - {name: C, projection: [[[M]], [[N]]]}
    - {name: D, projection: [[[M]]]}
    - {name: E, projection: [[[M]], [[N]]], read-write: true}
  - name: EXP
    computes: exp(E)
    ins: E
    out: F
    dimensions: [M, N]
    tensors:
    - {name: E, projection: [[[M]], [[N]]]}
    - {name: F, projection: [[[M]], [[N]]], read-write: true}
  - name: ROWSUM
    computes: sum(F)
    ins: F
    out: G
    dimensions: [M, N]
    tensors:
    - {name: F, projection: [[[M]], [[N]]]}
    - {name: G, projection: [[[M]]], read-write: true}
  - name: DIV
    computes: F / G
    ins: F, G
    out: H
    dimensions: [M, N]
    tensors:
    - {name: F, projection: [[[M]], [[N]]]}
    - {name: G, projection: [[[M]]]}
    - {name: H, projection: [[[M]], [[N]]], read-write: true}
