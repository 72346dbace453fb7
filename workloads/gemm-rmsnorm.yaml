# C = A B, then Y = the RMS norm of each row of C, with gain.
const:
  M: 64  # rows of A and C
  N: 4096  # columns of B and C
  K: 128  # columns of A, rows of B
problem:
  io:
    ins: A, B, Gain
    outs: Y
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
  - name: SUMSQ
    computes: sum(C * C)
    ins: C
    out: V
    dimensions: [M, N]
    tensors:
    - {name: C, projection: [[[M]], [[N]]]}
    - {name: V, projection: [[[M]]], read-write: true}
  - name: RSQRT
    computes: rsqrt(V / N + 1e-5)
    ins: V
    out: R
    dimensions: [M]
    tensors:
    - {name: V, projection: [[[M]]]}
    - {name: R, projection: [[[M]]], read-write: true}
  - name: SCALE
    computes: C * R * Gain
    ins: C, R, Gain
    out: Y
    dimensions: [M, N]
    tensors:
    - {name: C, projection: [[[M]], [[N]]]}
    - {name: R, projection: [[[M]]]}
    - {name: Gain, projection: [[[N]]]}
    - {name: Y, projection: [[[M]], [[N]]], read-write: true}
