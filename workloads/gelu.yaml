# Y = the GELU of each element of X.
const:
  M: 1024  # rows
  N: 1024  # elements of a row
problem:
  io:
    ins: X
    outs: Y
  dimensions: [M, N]
  instance: {M: M, N: N}
  operations:
  - name: GELU
    computes: gelu(X)
    ins: X
    out: Y
    dimensions: [M, N]
    tensors:
    - {name: X, projection: [[[M]], [[N]]]}
    - {name: Y, projection: [[[M]], [[N]]], read-write: true}
