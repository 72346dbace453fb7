# Y = the layer norm of each row of X, with gain and bias.
const:
  M: 1024  # rows
  N: 1024  # elements of a row
problem:
  io:
    ins: X, Gain, Bias
    outs: Y
  dimensions: [M, N]
  instance: {M: M, N: N}
  operations:
  - name: ROWSUM
    computes: sum(X)
    ins: X
    out: S
    dimensions: [M, N]
    tensors:
    - {name: X, projection: [[[M]], [[N]]]}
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
    computes: X - U
    ins: X, U
    out: D
    dimensions: [M, N]
    tensors:
    - {name: X, projection: [[[M]], [[N]]]}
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
