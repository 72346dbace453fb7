# O = softmax(Q K' / sqrt(head_size)) V. Each of G groups has H query heads and one head of K and V.
# The `causal` keys count only if the constant `causal` is true.
const:
  batch: 1
  heads: 8  # query heads
  kv_heads: heads  # heads of keys and values; it must divide heads
  head_size: 64
  value_size: head_size  # of each head's values, where it is not that of its keys
  tokens: 512  # queries; 1 to decode
  context: tokens  # keys, those of the queries included
  window: context  # keys that a query sees, its own included; setting it implies `causal`
  causal: false
problem:
  io:
    ins: Q, K, V
    outs: O
    kv: K, V
  dimensions: [B, G, H, M, N, D, L]
  instance: {B: batch, G: kv_heads, H: heads_per_group, M: tokens, N: context, D: head_size, L: value_size}
  operations:
  - name: QK
    computes: sum(Q * K / sqrt(D))
    ins: Q, K
    out: S
    dimensions: [B, G, H, M, N, D]
    causal: {query: M, key: N}
    tensors:
    - {name: Q, projection: [[[B]], [[G]], [[H]], [[M]], [[D]]]}
    - {name: K, projection: [[[B]], [[G]], [[N]], [[D]]]}
    - {name: S, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]], read-write: true}
  - name: ROWMAX
    computes: max(S)
    ins: S
    out: T
    dimensions: [B, G, H, M, N]
    causal: {query: M, key: N}
    tensors:
    - {name: S, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]}
    - {name: T, projection: [[[B]], [[G]], [[H]], [[M]]], read-write: true}
  - name: SUB
    computes: S - T
    ins: S, T
    out: C
    dimensions: [B, G, H, M, N]
    causal: {query: M, key: N}
    tensors:
    - {name: S, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]}
    - {name: T, projection: [[[B]], [[G]], [[H]], [[M]]]}
    - {name: C, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]], read-write: true}
  - name: EXP
    computes: exp(C)
    ins: C
    out: X
    dimensions: [B, G, H, M, N]
    causal: {query: M, key: N}
    tensors:
    - {name: C, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]}
    - {name: X, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]], read-write: true}
  - name: ROWSUM
    computes: sum(X)
    ins: X
    out: U
    dimensions: [B, G, H, M, N]
    causal: {query: M, key: N}
    tensors:
    - {name: X, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]}
    - {name: U, projection: [[[B]], [[G]], [[H]], [[M]]], read-write: true}
  - name: DIV
    computes: X / U
    ins: X, U
    out: P
    dimensions: [B, G, H, M, N]
    causal: {query: M, key: N}
    tensors:
    - {name: X, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]}
    - {name: U, projection: [[[B]], [[G]], [[H]], [[M]]]}
    - {name: P, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]], read-write: true}
  - name: PV
    computes: sum(P * V)
    ins: P, V
    out: O
    dimensions: [B, G, H, M, L, N]
    causal: {query: M, key: N}
    tensors:
    - {name: P, projection: [[[B]], [[G]], [[H]], [[M]], [[N]]]}
    - {name: V, projection: [[[B]], [[G]], [[N]], [[L]]]}
    - {name: O, projection: [[[B]], [[G]], [[H]], [[M]], [[L]]], read-write: true}
