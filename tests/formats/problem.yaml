# C = A B, then E = exp(C).
const: {M: 64, N: 64, K: 128}
problem:
  io: {ins: "A, B", outs: E}
  dimensions: [M, N, K]
  instance: {M: M, N: N, K: K}
  operations:
    - name: GEMM
      ins: A, B
      out: C
      dimensions: [M, N, K]
      tensors:
        - {name: A, projection: [[[M]], [[K]]]}
        - {name: B, projection: [[[K]], [[N]]]}
        - {name: C, projection: [[[M]], [[N]]], read-write: true}
    - name: EXP
      ins: C
      out: E
      dimensions: [M, N]
      tensors:
        - {name: C, projection: [[[M]], [[N]]]}
        - {name: E, projection: [[[M]], [[N]]], read-write: true}
