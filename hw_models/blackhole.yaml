# Tenstorrent Blackhole: 130 cores on two one-way tori; not validated.
#
# Sources, all by Tenstorrent, under github.com/tenstorrent:
#   [isa] tt-isa-documentation   [metal] tt-metal   [mlir] tt-mlir
#   [wormhole] taken over from wormhole.yaml, in cycles or in proportion
#   [assumed] no source: the places follow Wormhole's plan, with DRAM in two columns

frequency_ghz: 1.35           # [mlir]
launch_cycles: 3500           # [wormhole]

ComputeTiles:
  - name: TensorCore
    attributes:
      macs_per_cycle: 2048    # a product of two 32 x 32 tiles takes 16 cycles a pass [mlir]
      fidelity: HiFi2
      block_m: 32             # [wormhole], as is the rest
      block_n: 32
      block_k: 32
      accumulator_m: 128
      accumulator_n: 64
      mac_energy_pj: 0.1148
      efficiency: 0.8
  - name: VSIMD
    attributes: {computeWidth: 32, block_rows: 32, block_cols: 32}  # [wormhole]

MemoryTypes:
  - name: DRAM
    attributes:
      width: 8
      depth: 4278190080       # 8 channels of 4,278,190,080 B [mlir]
      ports: 8
      bw: 349                 # 512 GB/s [mlir], of which 92% is attainable [wormhole]
      half_duplex: true
      access_latency: 110     # [wormhole], as are the energies
      parent_read_energy: 800
      parent_write_energy: 800
      child_read_energy: 800
      child_write_energy: 800
  - name: L1
    attributes:
      width: 1024
      depth: 1440             # 1,572,864 B, less 98,304 reserved [mlir]
      bw: 512                 # [wormhole], as are the energies
      parent_read_energy: 18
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
          meshX: 13           # [mlir]
          meshY: 10
          topology: torus     # two opposed tori [isa]
          shape: [17, 12]     # [assumed]
          planes:
            - {name: NOC_0, routing: xy, direction: increasing}
            - {name: NOC_1, routing: yx, direction: decreasing}
          routers:            # [assumed]
            x: [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15]
            y: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
          parent_routers:     # the tile of each controller that software uses on NOC_0 [metal]
            [[0, 11], [0, 2], [0, 9], [0, 5], [9, 11], [9, 3], [9, 8], [9, 6]]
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
            - [[9, 5], [9, 6], [9, 7]]
          link_bw: 60         # of 64 raw [isa], in proportion [wormhole]
          bw: 60              # [wormhole], likewise
          response_bw: 56.2   # [wormhole], likewise
          hop_latency: 9      # [isa]
          endpoint_latency: 40  # [wormhole]
          issue_cycles: 23.3  # [wormhole]
          address_cycles: 12  # [wormhole]
          packet_bytes: 16384  # 256 flits [isa]
          buffer_bytes: 4096  # [wormhole], as many flits
          broadcast_support: true
          link_transfers: true
        connects:
          - {name: Matrix, type: TensorCore, is_compute: true, attributes: {bw: 30}}  # [wormhole]
          - {name: Vector, type: VSIMD, is_compute: true, attributes: {bw: 64}}  # [wormhole]

Chips:
  topology: ring
  link_bw: 35.6               # 96% of 50 GB/s each way [metal]
  hop_latency: 695            # 515 ns [metal]
  endpoint_latency: 700       # [wormhole]
  broadcast_support: true     # [wormhole]
  collective_programs: true   # [wormhole]
  routers: {x: [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14], y: [1]}  # [assumed]
