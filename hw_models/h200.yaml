# NVIDIA H200 SXM: the H100 with 141 GB of faster HBM; no measurement of it was used.
#
# Rates are dense, and a cycle is the SM's. Sources:
#   [sheet]  NVIDIA's data sheet and white paper, as aiconfigurator and others quote them
#   [cuda]   the CUDA and PTX manuals, as others quote them
#   [luo]    Luo et al., arXiv 2402.13499, at second hand; measured on PCIe cards
#   [ener]   EnergAIzer's GPU files and measurements (ISPASS 2026)
#   [h100]   as in h100.yaml, where it is fitted
#   [bench]  the board's power in LLM-Inference-Bench, less idle power and the way through L2
#   [guess]  an assumption, which no measurement here pins down
# Energies are the whole board's: that of a product includes reading its operands on the SM.

frequency_ghz: 1.83               # [sheet] [ener] the clock of the tensor peak
static_power_mw: 118W             # [ener] measured while idle
launch_cycles: 1.8us              # [h100] from one kernel to the next in a CUDA graph

ComputeTiles:
  - name: TensorCore
    attributes:
      macs_per_cycle: 2048        # [sheet] 989 TFLOP/s at 16 bits
      rate_by_dtype: {bfloat16: 1, float16: 1, float32: 0.5, int8: 2, float8: 2}  # [sheet]
      block_m: 32                 # [guess] the smallest tile that libraries run at full rate;
      block_n: 128                # the instruction is 64 x 8 x 16 at least [cuda]
      block_k: 16
      accumulator_m: 128          # [cuda] 128 x 256 FP32 sums fill half the registers
      accumulator_n: 256
      efficiency: 0.8             # [h100] the share of the peak that it sustains
      output_tile_cycles: 3000    # [h100] from one thread block to the next
      mac_energy_pj: 1.4          # [sheet] large products run at the limit of 700 W
      energy_by_dtype: {bfloat16: 1, float16: 1, float32: 2, int8: 0.5, float8: 0.5}  # [guess]
  - name: VSIMD
    attributes:
      computeWidth: 128           # [sheet] FP32 lanes
      op_cycles:
        rowsum: 1                 # each lane keeps its own part until the row ends
        rowmax: 1
        sqrt: 8                   # [cuda] 16 special functions a cycle
        rsqrt: 8
        tanh: 8
        gelu: 15                  # [guess] a tanh and seven products or sums
        silu: 11                  # [guess] a tanh and three
        sigmoid: 10
        exp: 20                   # [h100] with the scaling, masks and casts of a softmax
        div: 16                   # as fitted in a100.yaml: an IEEE division

MemoryTypes:
  - name: HBM
    attributes:
      size: 141GiB                # [sheet]
      bw: 4.8TB/s                 # [sheet]
      efficiency: 0.87            # [h100] the share of that rate that kernels reach
      half_duplex: true
      cache_size: 50MiB           # [sheet] L2
      parent_read_energy: &read 120pJ/B  # [bench] a decoding model, which mostly reads
      child_read_energy: *read
      parent_write_energy: &write 290pJ/B  # [h100] with the SM's work on what is written
      child_write_energy: *write
  - name: SMEM
    attributes:
      size: 484KiB                # [sheet] 228 KiB of shared memory, and 256 KiB of registers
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
          meshX: 132              # [sheet] SMs
          topology: switch
          bw: 9000                # [luo] L2's 4,500, times 2 as pairs of SMs share tiles [guess]
          link_bw: 64             # [h100] what one SM draws from L2
          link_energy_pj: 10      # [guess] L2 and the crossbar
          link_transfers: true    # SMs exchange partial results through L2
          hop_latency: 479        # [luo] to HBM; from one SM to another is a write and a read
        connects:
          - {name: Tensor, type: TensorCore, is_compute: true, attributes: {bw: 65536}}
          - {name: Vector, type: VSIMD, is_compute: true, attributes: {bw: 65536}}

Chips:
  topology: switch                # [sheet] NVSwitch
  link_bw: 450GB/s                # [sheet] NVLink, each way
  hop_latency: 380ns              # [h100] a step of a ring takes two
  link_energy_pj: 40              # [guess] 5 pJ a bit
  broadcast_support: true         # [sheet] the switch copies and reduces
  reduction_support: true
  collective_local_bw: 750GB/s    # [h100]
  protocols:                      # [h100] those of NCCL
    - {name: LL, efficiency: 0.31, setup_cycles: 3.4us}
    - {name: Simple, efficiency: 0.76, setup_cycles: 14.2us}
    - {name: NVLS, efficiency: 0.58, setup_cycles: 30.8us, in_network: true}
