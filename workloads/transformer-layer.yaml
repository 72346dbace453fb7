# A pre-norm decoder layer: RMS norm, attention and a residual, then RMS norm, SwiGLU and a residual.
# Where context is more than tokens, attention reads its keys and values from the inputs KCache and
# VCache, and K and V are outputs. The `causal` keys count only if the constant `causal` is true.
const:
  batch: 1
  heads: 8  # query heads
  kv_heads: heads  # heads of keys and values; it must divide heads
  head_size: 64
  value_size: head_size  # of each head's values, where it is not that of its keys
  tokens: 512  # queries; 1 to decode
  context: tokens  # keys, those of the queries included
  window: context  # keys that a query sees, its own included; setting it implies `causal`
  causal: true
  width: heads x head_size  # of the residual stream
  hidden: 4 x width  # width of the feed-forward block
problem:
  io:
    ins: In, Gain1, WQ, WK, WV, WO, Gain2, WG, WU, WD
    outs: Out
    kv: K, V
  dimensions: [B, G, H, M, N, D, L, E, F]
  instance: {B: batch, G: kv_heads, H: heads_per_group, M: tokens, N: context, D: head_size, L: value_size, E: width, F: hidden}
  operations:
  - name: SUMSQ1
    computes: sum(In * In)
    ins: In
    out: Sq1
    dimensions: [B, M, E]
    tensors:
    - {name: In, projection: [[[B]], [[M]], [[E]]]}
    - {name: Sq1, projection: [[[B]], [[M]]], read-write: true}
  - name: RSQRT1
    computes: rsqrt(Sq1 / E + 1e-5)
    ins: Sq1
    out: Rs1
    dimensions: [B, M]
    tensors:
    - {name: Sq1, projection: [[[B]], [[M]]]}
    - {name: Rs1, projection: [[[B]], [[M]]], read-write: true}
  - name: SCALE1
    computes: In * Rs1 * Gain1
    ins: In, Rs1, Gain1
    out: Norm1
    dimensions: [B, M, E]
    tensors:
    - {name: In, projection: [[[B]], [[M]], [[E]]]}
    - {name: Rs1, projection: [[[B]], [[M]]]}
    - {name: Gain1, projection: [[[E]]]}
    - {name: Norm1, projection: [[[B]], [[M]], [[E]]], read-write: true}
  - name: QUERY
    computes: sum(Norm1 * WQ)
    ins: Norm1, WQ
    out: Q
    dimensions: [B, G, H, M, D, E]
    tensors:
    - {name: Norm1, projection: [[[B]], [[M]], [[E]]]}
    - {name: WQ, projection: [[[E]], [[G]], [[H]], [[D]]]}
    - {name: Q, projection: [[[B]], [[G]], [[H]], [[M]], [[D]]], read-write: true}
  - name: KEY
    computes: sum(Norm1 * WK)
    ins: Norm1, WK
    out: K
    dimensions: [B, G, M, D, E]
    tensors:
    - {name: Norm1, projection: [[[B]], [[M]], [[E]]]}
    - {name: WK, projection: [[[E]], [[G]], [[D]]]}
    - {name: K, projection: [[[B]], [[G]], [[M]], [[D]]], read-write: true}
  - name: VALUE
    computes: sum(Norm1 * WV)
    ins: Norm1, WV
    out: V
    dimensions: [B, G, M, L, E]
    tensors:
    - {name: Norm1, projection: [[[B]], [[M]], [[E]]]}
    - {name: WV, projection: [[[E]], [[G]], [[L]]]}
    - {name: V, projection: [[[B]], [[G]], [[M]], [[L]]], read-write: true}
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
  - name: PROJECT
    computes: sum(O * WO)
    ins: O, WO
    out: Att
    dimensions: [B, M, E, G, H, L]
    tensors:
    - {name: O, projection: [[[B]], [[G]], [[H]], [[M]], [[L]]]}
    - {name: WO, projection: [[[G]], [[H]], [[L]], [[E]]]}
    - {name: Att, projection: [[[B]], [[M]], [[E]]], read-write: true}
  - name: ADD1
    computes: In + Att
    ins: In, Att
    out: Mid
    dimensions: [B, M, E]
    tensors:
    - {name: In, projection: [[[B]], [[M]], [[E]]]}
    - {name: Att, projection: [[[B]], [[M]], [[E]]]}
    - {name: Mid, projection: [[[B]], [[M]], [[E]]], read-write: true}
  - name: SUMSQ2
    computes: sum(Mid * Mid)
    ins: Mid
    out: Sq2
    dimensions: [B, M, E]
    tensors:
    - {name: Mid, projection: [[[B]], [[M]], [[E]]]}
    - {name: Sq2, projection: [[[B]], [[M]]], read-write: true}
  - name: RSQRT2
    computes: rsqrt(Sq2 / E + 1e-5)
    ins: Sq2
    out: Rs2
    dimensions: [B, M]
    tensors:
    - {name: Sq2, projection: [[[B]], [[M]]]}
    - {name: Rs2, projection: [[[B]], [[M]]], read-write: true}
  - name: SCALE2
    computes: Mid * Rs2 * Gain2
    ins: Mid, Rs2, Gain2
    out: Norm2
    dimensions: [B, M, E]
    tensors:
    - {name: Mid, projection: [[[B]], [[M]], [[E]]]}
    - {name: Rs2, projection: [[[B]], [[M]]]}
    - {name: Gain2, projection: [[[E]]]}
    - {name: Norm2, projection: [[[B]], [[M]], [[E]]], read-write: true}
  - name: GATE
    computes: sum(Norm2 * WG)
    ins: Norm2, WG
    out: Gate
    dimensions: [B, M, F, E]
    tensors:
    - {name: Norm2, projection: [[[B]], [[M]], [[E]]]}
    - {name: WG, projection: [[[E]], [[F]]]}
    - {name: Gate, projection: [[[B]], [[M]], [[F]]], read-write: true}
  - name: UP
    computes: sum(Norm2 * WU)
    ins: Norm2, WU
    out: Up
    dimensions: [B, M, F, E]
    tensors:
    - {name: Norm2, projection: [[[B]], [[M]], [[E]]]}
    - {name: WU, projection: [[[E]], [[F]]]}
    - {name: Up, projection: [[[B]], [[M]], [[F]]], read-write: true}
  - name: SILU
    computes: silu(Gate) * Up
    ins: Gate, Up
    out: Act
    dimensions: [B, M, F]
    tensors:
    - {name: Gate, projection: [[[B]], [[M]], [[F]]]}
    - {name: Up, projection: [[[B]], [[M]], [[F]]]}
    - {name: Act, projection: [[[B]], [[M]], [[F]]], read-write: true}
  - name: DOWN
    computes: sum(Act * WD)
    ins: Act, WD
    out: Down
    dimensions: [B, M, E, F]
    tensors:
    - {name: Act, projection: [[[B]], [[M]], [[F]]]}
    - {name: WD, projection: [[[F]], [[E]]]}
    - {name: Down, projection: [[[B]], [[M]], [[E]]], read-write: true}
  - name: ADD2
    computes: Mid + Down
    ins: Mid, Down
    out: Out
    dimensions: [B, M, E]
    tensors:
    - {name: Mid, projection: [[[B]], [[M]], [[E]]]}
    - {name: Down, projection: [[[B]], [[M]], [[E]]]}
    - {name: Out, projection: [[[B]], [[M]], [[E]]], read-write: true}
