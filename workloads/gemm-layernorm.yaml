# C = A B, then Y = the layer norm of each row of C, with gain and bias.
const:
  M: 64  # rows of A and C
  N: 4096  # columns of B and C
  K: 128  # columns of A, rows of B
problem:
  io:
    ins: A, B, Gain, Bias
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
  - name: ROWSUM
    computes: sum(C)
    ins: C
    out: S
    dimensions: [M, N]
    tensors:
    - {name: C, projection: [[[M]], [[N]]]}
    - {name: S, projection: [[[M]]], read-write: true}
  - name: MEAN
    computes: S / N
    ins: S
    out: U
    dimensions: [M]
    tensors:
    - {name: S, projection: [[[M]]]}
    - {name: U, projection: [[[M]]], read-write: true}
  - name: CENTER
    computes: C - U
    ins: C, U
    out: D
    dimensions: [M, N]
    tensors:
    - {name: C, projection: [[[M]], [[N]]]}
    - {name: U, projection: [[[M]]]}
    - {name: D, projection: [[[M]], [[N]]], read-write: true}
  - name: SUMSQ
    computes: sum(D * D)
    ins: D
    out: V
    dimensions: [M, N]
    tensors:
    - {name: D, projection: [[[M]], [[N]]]}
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
    computes: D * R * Gain + Bias
    ins: D, R, Gain, Bias
    out: Y
    dimensions: [M, N]
    tensors:
    - {name: D, projection: [[[M]], [[N]]]}
    - {name: R, projection: [[[M]]]}
    - {name: Gain, projection: [[[N]]]}
    - {name: Bias, projection: [[[N]]]}
    - {name: Y, projection: [[[M]], [[N]]], read-write: true}
