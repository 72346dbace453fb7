# Tenstorrent Blackhole p100a: 110 cores and seven DRAM controllers; checked against silicon.
#
# Sources, all by Tenstorrent, under github.com/tenstorrent:
#   [isa] tt-isa-documentation   [npe] tt-npe   [metal] tt-metal   [mlir] tt-mlir
#   [ember] one run of a transformer block on this card, in tt-metal's tools/tt-ember
#   [fitted] fitted on the measurements that docs/accuracy.md lists
#   [tile] the time of the function on one tile, less that of a copy, in the set tt-elementwise
#   [wormhole] taken over from wormhole.yaml, in cycles or in proportion
#   [guess] an assumption

frequency_ghz: 1.35           # [mlir]
static_power_mw: 60W          # [ember] while idle
launch_cycles: 750            # [fitted] starting a kernel, without the host's dispatch

ComputeTiles:
  - name: TensorCore
    attributes:
      macs_per_cycle: 2048    # a product of two 32 x 32 tiles takes 16 cycles a pass [mlir]
      fidelity: HiFi2
      block_m: 32             # [metal]
      block_n: 32
      block_k: 32
      accumulator_m: 128      # 8 tiles of the output, held as 4 x 2 [metal]
      accumulator_n: 64
      mac_energy_pj: 0.85     # [ember] 0.85 pJ a FLOP, taken to be at HiFi2's two passes
      efficiency: 0.8         # [wormhole]
  - name: VSIMD
    attributes:
      computeWidth: 32        # [isa]
      block_rows: 32          # all work is in whole tiles [metal]
      block_cols: 32
      tile_cycles: 50         # [fitted] setting the core up for another operation
      op_cycles:              # for 32 elements, so a tile takes 32 times as long
        add: 1                # [wormhole]
        mult: 3.2             # [fitted] with unpacking and packing the tile
        max: &reduce 2.65     # [fitted] likewise
        rowsum: *reduce
        rowmax: *reduce
        exp: 2.1              # [metal] the approximation in attention; the exact one takes 14
        neg: 4                # [tile], as are the rest
        relu: 3.7
        abs: 3.4
        reciprocal: 7.4
        div: 39
        sqrt: 27
        rsqrt: 30
        log: 28
        sin: 29
        cos: 30
        tanh: 16
        sigmoid: 35
        silu: 41
        erf: 47
        gelu: 88              # the exact one, in 2026

MemoryTypes:
  - name: DRAM
    attributes:
      width: 8
      depth: 3743416320       # 7 channels of 4,278,190,080 B [mlir]
      ports: 7                # [metal]
      bw: 331.9               # 448 GB/s: 64 for each channel [mlir]
      efficiency: 0.87        # [fitted] the share of that rate that kernels reach
      half_duplex: true
      access_latency: 110     # [wormhole]
      parent_read_energy: &gddr 480  # [guess] 7.5 pJ a bit, typical of GDDR6
      parent_write_energy: *gddr
      child_read_energy: *gddr
      child_write_energy: *gddr
  - name: L1
    attributes:
      width: 1024
      depth: 1440             # 1,572,864 B, less 98,304 reserved [mlir]
      bw: 512                 # never the limit: the ports to the networks and units are
      parent_read_energy: 18  # [guess] those of the edge model
      parent_write_energy: 32
      child_read_energy: 18
      child_write_energy: 32

Hierarchy:
  - name: DRAM
    type: DRAM
    connects:
      - name: L1
        type: L1
        attributes:
          meshX: 11           # [metal]
          meshY: 10
          topology: torus     # two opposed tori [isa]
          shape: [17, 12]     # [npe]
          planes:
            - {name: NOC_0, routing: xy, direction: increasing}
            - {name: NOC_1, routing: yx, direction: decreasing}
          # Cards differ in which columns and which controller are off: here, the last [guess].
          routers:
            x: [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13]
            y: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
          # The tile of each controller that software uses on NOC_0 [metal]. Two are in row 11,
          # whose links therefore limit reads before the DRAM does.
          parent_routers: [[0, 11], [0, 2], [0, 9], [0, 5], [9, 11], [9, 3], [9, 8]]
          # A trace may come from a chip with other columns, and use any tile of a controller [metal].
          possible_routers:
            x: [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15, 16]
            y: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
          parent_router_groups:
            - [[0, 0], [0, 1], [0, 11]]
            - [[0, 2], [0, 3], [0, 10]]
            - [[0, 4], [0, 8], [0, 9]]
            - [[0, 5], [0, 6], [0, 7]]
            - [[9, 0], [9, 1], [9, 11]]
            - [[9, 2], [9, 3], [9, 10]]
            - [[9, 4], [9, 8], [9, 9]]
          link_bw: 57         # [fitted] of 64 raw [isa]
          bw: 60              # [wormhole], in proportion
          response_bw: 56.2   # [wormhole], likewise
          hop_latency: 9      # [isa]
          endpoint_latency: 40  # [wormhole]
          issue_cycles: 23.3  # [wormhole]
          address_cycles: 12  # [wormhole]
          packet_bytes: 16384  # 256 flits [isa]
          buffer_bytes: 4096  # [wormhole], as many flits
          broadcast_support: true  # [isa]
          link_transfers: true
        connects:
          - {name: Matrix, type: TensorCore, is_compute: true, attributes: {bw: 60}}  # [guess]
          - {name: Vector, type: VSIMD, is_compute: true, attributes: {bw: 64}}  # [wormhole]

# This card has no Ethernet ports. With `--chips`, it is joined as the p150 is.
Chips:
  topology: ring
  link_bw: 35.6               # 96% of 50 GB/s each way [metal]
  hop_latency: 695            # 515 ns [metal]
  endpoint_latency: 700       # [wormhole]
  broadcast_support: true     # [wormhole]
  collective_programs: true   # [wormhole]
  routers: {x: [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14], y: [1]}  # [guess]
