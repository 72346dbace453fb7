# An all-reduce on a mesh while the next layer's weights stream in.
#   comet-sim run --workload weight-stream
# Try --set START=100000 (no stream), --set network.topology=torus, --set ALGORITHM=row-column,
# or another place for the memory's ports: --set 'network.memory_ports=[0,3,12,15]'.
const: {SUMS: 1M, WEIGHTS: 256K, START: 0, ALGORITHM: ring}
scenario:
  network:
    topology: mesh
    shape: [4, 4]
    link_bw: 64
    port_bw: 256
    hop_latency: 4
    memory_ports: [0]
  collectives:
    - {name: sums, type: allreduce, bytes: SUMS, algorithm: ALGORITHM}
  background:
    - {name: weights to row 0, src: memory, dst: 3, bytes: WEIGHTS, start: START}
    - {name: weights to row 1, src: memory, dst: 7, bytes: WEIGHTS, start: START}
    - {name: weights to row 2, src: memory, dst: 11, bytes: WEIGHTS, start: START}
    - {name: weights to row 3, src: memory, dst: 15, bytes: WEIGHTS, start: START}
