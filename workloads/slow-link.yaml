# An all-reduce on a torus in which one link runs at a quarter of its rate.
#   comet-sim run --workload slow-link
# Try --set 'network.degraded=[]' (a healthy link) or --set ALGORITHM=auto.
const: {SUMS: 1M, ALGORITHM: ring}
scenario:
  network:
    topology: torus
    shape: [4, 4]
    link_bw: 64
    port_bw: 256
    hop_latency: 4
    degraded:
      - {src: 5, dst: 6, bw: 16}
  collectives:
    - {name: sums, type: allreduce, bytes: SUMS, algorithm: ALGORITHM}
