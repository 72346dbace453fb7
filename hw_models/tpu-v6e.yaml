# Google TPU v6e (Trillium): one core with systolic arrays; checked against silicon.
#
# Sources:
#   [sheet]  Google's figures for the chip, as PyTorchSim and others quote them
#   [fitted] fitted on the measurements that docs/accuracy.md lists
#   [guess]  an assumption, which no measurement here pins down
# No energy or idle power is published, so the energies are guesses and there is no static power.

frequency_ghz: 1.75               # [guess] with four arrays, it gives the 918 TFLOP/s of [sheet]
launch_cycles: 0.7us              # [fitted] starting a fused kernel

ComputeTiles:
  - name: SystolicArray
    attributes:
      array_rows: 256             # [sheet]
      array_cols: 256
      overlap_loads: true
      load_rows_per_cycle: 1.15   # [fitted]
      rate_by_dtype: {bfloat16: 1, int8: 2, float32: 0.33}  # [sheet]; float32 is three passes [guess]
      efficiency: 0.78            # [fitted] the share of the peak that it sustains
      output_tile_cycles: 80      # [fitted] starting and ending the product of one head
      mac_energy_pj: 0.4          # [guess]
      energy_by_dtype: {bfloat16: 1, int8: 0.5, float32: 3}  # [guess]
  - name: VSIMD
    attributes:
      computeWidth: 1024          # [sheet] registers of 8 x 128
      block_rows: 8
      block_cols: 128
      op_cycles:
        add: &simple 0.5          # [guess] several operations issue in a cycle
        mult: *simple
        max: *simple
        rowsum: *simple           # each lane keeps its own part until the row ends
        rowmax: *simple
        exp: 2.85                 # [fitted] with the scaling, masks and casts of a softmax
        reciprocal: 1             # [guess]

MemoryTypes:
  - name: HBM
    attributes:
      size: 32GiB                 # [sheet]
      bw: 1640GB/s                # [sheet]
      efficiency: 0.905           # [fitted] the share of that rate that kernels reach
      half_duplex: true
      access_latency: 500ns       # [guess] a DMA, from its issue to its first byte
      parent_read_energy: &hbm 4pJ/bit  # [guess] typical of HBM
      parent_write_energy: *hbm
      child_read_energy: *hbm
      child_write_energy: *hbm
  - name: VMEM
    attributes:
      size: 128MiB                # [sheet]
      bw: 65536                   # [guess] never the limit
      parent_read_energy: &vmem 1pJ/B  # [guess]
      parent_write_energy: *vmem
      child_read_energy: *vmem
      child_write_energy: *vmem

Hierarchy:
  - name: HBM
    type: HBM
    connects:
      - name: VMEM
        type: VMEM
        attributes: {meshX: 1, bw: 2048}  # [guess] never the limit
        connects:
          - name: Matrix
            type: SystolicArray
            is_compute: true
            attributes: {meshX: 4, bw: 65536}
          - {name: Vector, type: VSIMD, is_compute: true, attributes: {bw: 65536}}

Chips:
  topology: torus                 # [sheet] in two dimensions
  link_bw: 90GB/s                 # [sheet] each way, on each of four links
  hop_latency: 1us                # [guess]
