# Tenstorrent Wormhole: 64 cores on two one-way tori; checked against silicon.
#
# Sources, all by Tenstorrent, under github.com/tenstorrent:
#   [isa] tt-isa-documentation   [npe] tt-npe   [metal] tt-metal   [mlir] tt-mlir
#   [fitted] fitted on the measurements that docs/accuracy.md lists
#   [tile] the time of the function on one tile, less that of a copy, in the set tt-elementwise
#   [blackhole] taken over from blackhole-p100a.yaml, whose cores are of the same design
#   [guess] an assumption
# Of the energies, only the idle power was measured on this chip.

frequency_ghz: 1              # [metal]
static_power_mw: 28W          # [metal] while idle
launch_cycles: 3500           # [fitted] starting a program on the cores

ComputeTiles:
  - name: TensorCore
    attributes:
      macs_per_cycle: 2048    # a product of two 32 x 32 tiles takes 16 cycles a pass [metal]
      fidelity: HiFi2
      block_m: 32             # [metal]
      block_n: 32
      block_k: 32
      accumulator_m: 128      # 8 tiles of the output, held as 4 x 2 [metal]
      accumulator_n: 64
      mac_energy_pj: 0.85     # [blackhole] for each pass
      efficiency: 0.8         # [fitted] the share of its peak that it sustains
  - name: VSIMD
    attributes:
      computeWidth: 32        # [isa]
      block_rows: 32          # all work is in whole tiles [metal]
      block_cols: 32
      tile_cycles: 50         # [blackhole] setting the core up for another operation
      op_cycles:              # for 32 elements, so a tile takes 32 times as long
        add: 1                # [guess] the rate of its port; measured reductions allow no slower
        max: 2.1              # [blackhole] unpacking a tile, one operation, and packing it
        mult: 4               # [fitted] to the cost of a further tile in softmaxes and norms
        rowsum: &reduce 6     # [fitted] likewise
        rowmax: *reduce
        exp: 4.5              # [guess] the approximation in a softmax; the exact one takes 19
        gelu: 53              # the exact one, from SegFormer's profile of 2025; 91 in 2026
        neg: 3.6              # [tile], as are the rest
        relu: 4.8
        abs: 8
        reciprocal: 18
        div: 50
        sqrt: 28
        rsqrt: 31
        log: 29
        sin: 28
        cos: 36
        tanh: 18
        sigmoid: 46
        silu: 48
        erf: 56

MemoryTypes:
  - name: DRAM
    attributes:
      width: 8
      depth: 1610612736       # 12 channels of 1 GiB [mlir]
      ports: 12               # [mlir]
      bw: 265                 # 92% of 288 GB/s is attainable [isa]
      half_duplex: true
      access_latency: 110     # [fitted] from a request to its first byte
      parent_read_energy: &gddr 480  # [guess] 7.5 pJ a bit, typical of GDDR6
      parent_write_energy: *gddr
      child_read_energy: *gddr
      child_write_energy: *gddr
  - name: L1
    attributes:
      width: 1024
      depth: 1463             # 1,499,136 B, less 1,024 reserved [mlir]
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
          meshX: 8            # [mlir]
          meshY: 8
          topology: torus     # [isa]
          shape: [10, 12]
          planes:
            - {name: NOC_0, routing: xy, direction: increasing}
            - {name: NOC_1, routing: yx, direction: decreasing}
          # Two rows of workers are switched off; these are the rows of the traced chip [npe].
          routers: {x: [1, 2, 3, 4, 6, 7, 8, 9], y: [1, 2, 3, 4, 5, 7, 8, 9]}
          # One port for each channel, in the order in which a tensor is interleaved [npe].
          parent_routers: [[0, 11], [0, 1], [0, 5], [0, 7], [5, 1], [5, 11],
                           [5, 2], [5, 9], [5, 8], [5, 3], [5, 5], [5, 7]]
          # A trace may come from a chip with other rows, and use any tile of a DRAM group [npe].
          possible_routers: {x: [1, 2, 3, 4, 6, 7, 8, 9], y: [1, 2, 3, 4, 5, 7, 8, 9, 10, 11]}
          parent_router_groups:
            - [[0, 0], [0, 1], [0, 11]]
            - [[0, 5], [0, 6], [0, 7]]
            - [[5, 0], [5, 1], [5, 11]]
            - [[5, 2], [5, 9], [5, 10]]
            - [[5, 3], [5, 4], [5, 8]]
            - [[5, 5], [5, 6], [5, 7]]
          link_bw: 30         # of 32 raw [npe]
          bw: 30              # [npe]
          response_bw: 28.1   # [npe]
          hop_latency: 9      # [isa]
          endpoint_latency: 40  # [npe]
          issue_cycles: 23.3  # a stream of 128 B packets moves 5.5 B a cycle [npe]
          address_cycles: 12  # [fitted] working out the address of another peer
          packet_bytes: 8192  # [isa]
          buffer_bytes: 2048  # [isa]
          broadcast_support: true  # [isa]
          link_transfers: true
        connects:
          - name: Matrix
            type: TensorCore
            is_compute: true
            attributes:
              bw: 30          # [fitted] unpacking operands and packing results
          - name: Vector
            type: VSIMD
            is_compute: true
            attributes:
              bw: 64          # an assumption: one vector of 16-bit values a cycle

Chips:
  topology: ring
  link_bw: 11.75              # [fitted] the payload of 12.5 GB/s each way [metal]
  hop_latency: 711            # [metal]
  endpoint_latency: 700       # [fitted] handing data to the fabric, and taking it back
  broadcast_support: true     # [metal]
  collective_programs: true   # [metal]
  collective_copy_bw: 6.35    # [fitted] what one core sends to another chip
  routers: {x: [1, 2, 3, 4, 6, 7, 8, 9], y: [0, 6]}  # the 16 Ethernet ports [npe]
