# Y = the softmax of each row of X.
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
  - name: ROWMAX
    computes: max(X)
    ins: X
    out: D
    dimensions: [M, N]
    tensors:
    - {name: X, projection: [[[M]], [[N]]]}
    - {name: D, projection: [[[M]]], read-write: true}
  - name: SUB
    computes: X - D
    ins: X, D
    out: E
    dimensions: [M, N]
    tensors:
    - {name: X, projection: [[[M]], [[N]]]}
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
    out: Y
    dimensions: [M, N]
    tensors:
    - {name: F, projection: [[[M]], [[N]]]}
    - {name: G, projection: [[[M]]]}
    - {name: Y, projection: [[[M]], [[N]]], read-write: true}
