# NVIDIA A100 SXM 80 GB: 108 SMs behind an L2 cache; checked against silicon.
#
# Rates are dense, and a cycle is the SM's. Sources:
#   [sheet]  NVIDIA's data sheet and white paper, as aiconfigurator and others quote them
#   [cuda]   the CUDA and PTX manuals, as others quote them
#   [luo]    Luo et al., arXiv 2402.13499, at second hand; measured on PCIe cards
#   [ener]   EnergAIzer's GPU files and measurements (ISPASS 2026)
#   [fitted] fitted on the measurements that docs/accuracy.md lists
#   [guess]  an assumption, which no measurement here pins down
# Energies are the whole board's: that of a product includes reading its operands on the SM.
# They were measured at 900 MHz, where the voltage is lower, so at the full clock they are too low.

frequency_ghz: 1.41               # [sheet] [ener] the clock of the tensor peak
static_power_mw: 47W              # [ener] measured while idle
launch_cycles: 3us                # [fitted] from one kernel to the next in a CUDA graph

ComputeTiles:
  - name: TensorCore
    attributes:
      macs_per_cycle: 1024        # [sheet] 312 TFLOP/s at 16 bits
      rate_by_dtype: {bfloat16: 1, float16: 1, float32: 0.5, int8: 2, int4: 4, float8: 1}  # [sheet]
      block_m: 64                 # [guess] the smallest tile that libraries run at full rate;
      block_n: 64                 # the instruction is 16 x 8 x 16 [cuda]
      block_k: 16
      accumulator_m: 128          # [cuda] 128 x 256 FP32 sums fill half the registers
      accumulator_n: 256
      efficiency: 0.815           # [fitted] the share of the peak that it sustains
      output_tile_cycles: 2000    # [fitted] from one thread block to the next
      mac_energy_pj: 1.3          # [fitted] at 16 bits
      energy_by_dtype: {bfloat16: 1, float16: 1, float32: 2, int8: 0.5, int4: 0.25, float8: 1}  # [guess]
  - name: VSIMD
    attributes:
      computeWidth: 64            # [sheet] FP32 lanes
      op_cycles:
        rowsum: 1                 # each lane keeps its own part until the row ends
        rowmax: 1
        sqrt: 4                   # [cuda] 16 special functions a cycle
        rsqrt: 4
        tanh: 4
        gelu: 11                  # [guess] a tanh and seven products or sums
        silu: 7                   # [guess] a tanh and three
        sigmoid: 6
        exp: 19                   # [fitted] with the scaling, masks and casts of a softmax
        div: 16                   # [fitted] an IEEE division

MemoryTypes:
  - name: HBM
    attributes:
      size: 80GiB                 # [sheet]
      bw: 2039GB/s                # [sheet]
      efficiency: 0.82            # [fitted] the share of that rate that kernels reach
      half_duplex: true
      cache_size: 40MiB           # [sheet] L2
      parent_read_energy: &read 125pJ/B  # [fitted]
      child_read_energy: *read
      parent_write_energy: &write 125pJ/B  # [fitted]
      child_write_energy: *write
  - name: SMEM
    attributes:
      size: 420KiB                # [sheet] 164 KiB of shared memory, and 256 KiB of registers
      child_read_bw: &ample 65536 # never the limit: sums and scores stay in registers
      child_write_bw: *ample
      parent_read_bw: *ample
      parent_write_bw: *ample
      link_read_bw: 8             # [guess] partial results pass through L2, as FP32
      link_write_bw: 8
      child_read_energy: 2pJ/B    # [guess]
      child_write_energy: 2pJ/B

Hierarchy:
  - name: HBM
    type: HBM
    connects:
      - name: SMEM
        type: SMEM
        attributes:
          meshX: 108              # [sheet] SMs
          topology: switch
          bw: 5120                # [sheet] L2, for all SMs together
          link_bw: 40             # [fitted] what one SM draws from L2
          link_energy_pj: 10      # [guess] L2 and the crossbar
          link_transfers: true    # SMs exchange partial results through L2
          hop_latency: 466        # [luo] to HBM; from one SM to another is a write and a read
        connects:
          - {name: Tensor, type: TensorCore, is_compute: true, attributes: {bw: 65536}}
          - {name: Vector, type: VSIMD, is_compute: true, attributes: {bw: 65536}}

Chips:
  topology: switch                # [sheet] NVSwitch
  link_bw: 300GB/s                # [sheet] NVLink, each way
  hop_latency: 390ns              # [fitted] a step of a ring takes two
  link_energy_pj: 40              # [guess] 5 pJ a bit
  collective_local_bw: 850GB/s    # [fitted]
  protocols:                      # [fitted] those of NCCL
    - {name: LL, efficiency: 0.225, setup_cycles: 7.1us}
    - {name: Simple, efficiency: 0.7, setup_cycles: 34.5us}
