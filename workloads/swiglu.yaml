# The gated feed-forward block: Y = (silu(X WG) * X WU) WD.
const:
  M: 256  # tokens
  N: 2048  # hidden width
  K: 512  # width of X
  L: K  # width of Y
problem:
  io:
    ins: X, WG, WU, WD
    outs: Y
  dimensions: [M, N, K, L]
  instance: {M: M, N: N, K: K, L: L}
  operations:
  - name: GATE
    computes: sum(X * WG)
    ins: X, WG
    out: G
    dimensions: [M, N, K]
    tensors:
    - {name: X, projection: [[[M]], [[K]]]}
    - {name: WG, projection: [[[K]], [[N]]]}
    - {name: G, projection: [[[M]], [[N]]], read-write: true}
  - name: UP
    computes: sum(X * WU)
    ins: X, WU
    out: U
    dimensions: [M, N, K]
    tensors:
    - {name: X, projection: [[[M]], [[K]]]}
    - {name: WU, projection: [[[K]], [[N]]]}
    - {name: U, projection: [[[M]], [[N]]], read-write: true}
  - name: SILU
    computes: silu(G) * U
    ins: G, U
    out: H
    dimensions: [M, N]
    tensors:
    - {name: G, projection: [[[M]], [[N]]]}
    - {name: U, projection: [[[M]], [[N]]]}
    - {name: H, projection: [[[M]], [[N]]], read-write: true}
  - name: DOWN
    computes: sum(H * WD)
    ins: H, WD
    out: Y
    dimensions: [M, L, N]
    tensors:
    - {name: H, projection: [[[M]], [[N]]]}
    - {name: WD, projection: [[[N]], [[L]]]}
    - {name: Y, projection: [[[M]], [[L]]], read-write: true}
