# Y = the RMS norm of each row of X, with gain.
const:
  M: 1024  # rows
  N: 1024  # elements of a row
problem:
  io:
    ins: X, Gain
    outs: Y
  dimensions: [M, N]
  instance: {M: M, N: N}
  operations:
  - name: SUMSQ
    computes: sum(X * X)
    ins: X
    out: V
    dimensions: [M, N]
    tensors:
    - {name: X, projection: [[[M]], [[N]]]}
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
    computes: X * R * Gain
    ins: X, R, Gain
    out: Y
    dimensions: [M, N]
    tensors:
    - {name: X, projection: [[[M]], [[N]]]}
    - {name: R, projection: [[[M]]]}
    - {name: Gain, projection: [[[N]]]}
    - {name: Y, projection: [[[M]], [[N]]], read-write: true}
