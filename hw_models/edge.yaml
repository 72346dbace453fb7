# COMET's edge machine: 4 clusters of 4 cores, 25 B/cycle of DRAM
# The figures are those of COMET (arXiv 2509.00599), file iterative_mapper/arch.yaml.
# Bandwidths are in bytes a cycle, latencies in cycles, and energies in picojoules a word.

ComputeTiles:
  - name: SystolicArray  # an 8 x 8 grid of 32 x 32 arrays
    attributes:
      array_rows: 32
      array_cols: 32
      num_sa_rows: 8
      num_sa_cols: 8
      # COMET requires these two, but neither changes the time of this unit or the next.
      computeOpC: 4096
      computeLatency: 1
  - name: VSIMD
    attributes: {computeWidth: 16, computeOpC: 64, computeLatency: 16}

MemoryTypes:
  - name: DRAM
    attributes:
      bw: 25
      width: 8
      parent_read_energy: 800
      parent_write_energy: 800
      child_read_energy: 800
      child_write_energy: 800
  - name: GBuffer  # 2 MiB a cluster
    attributes:
      width: 2048
      depth: 1024
      child_read_bw: 2048
      child_write_bw: 2048
      parent_read_bw: 2048
      parent_write_bw: 2048
      link_read_bw: 64
      link_write_bw: 64
      parent_read_energy: 474
      parent_write_energy: 532
      child_read_energy: 474
      child_write_energy: 532
  - name: InputBuffer  # 32 KiB a core
    attributes: &operands
      width: 4096
      depth: 8
      parent_write_bw: 4096
      child_read_bw: 4096
      parent_read_energy: 47
      parent_write_energy: 60
      child_read_energy: 47
      child_write_energy: 60
  - name: WeightBuffer
    attributes: *operands
  - name: OutputBuffer  # 128 KiB a core
    attributes:
      width: 4096
      depth: 32
      child_read_bw: 4096
      child_write_bw: 4096
      parent_read_bw: 4096
      parent_write_bw: 4096
      link_read_bw: 64
      link_write_bw: 64
      parent_child_ports_shared: true
      parent_read_energy: 72
      parent_write_energy: 129
      child_read_energy: 72
      child_write_energy: 129

Hierarchy:
  - name: DRAM
    type: DRAM
    connects:
      - name: GB
        type: GBuffer
        attributes:
          meshX: 2
          meshY: 2
          connection_type: MeshNetwork
          bw: 64
          channel_width: 512  # bits a flit
          queuing_delay: 2  # cycles a flit, so a link moves 32 bytes a cycle
          hop_latency: 5
          broadcast_support: true
          link_transfers: true
        fills:
          - name: IB
            type: InputBuffer
            attributes: &operand_mesh
              meshX: 2
              meshY: 2
              connection_type: MeshNetwork
              bw: 64
              channel_width: 512  # bits a flit
              queuing_delay: 2  # cycles a flit, so a link moves 32 bytes a cycle
              hop_latency: 5
              broadcast_support: true
            fills:
              - &array
                name: GEMMEngine
                type: SystolicArray
                is_compute: true
                attributes: &wire {meshX: 1, connection_type: MeshNetwork, bw: 64}
          - name: WB
            type: WeightBuffer
            attributes: *operand_mesh
            fills:
              - name: GEMMEngine
                type: SystolicArray
                is_compute: true
                attributes: {meshX: 1, connection_type: MeshNetwork, bw: 512}
        drains:
          - name: OB
            type: OutputBuffer
            attributes:
              meshX: 2
              meshY: 2
              connection_type: MeshNetwork
              bw: 64
              channel_width: 512  # bits a flit
              queuing_delay: 2  # cycles a flit, so a link moves 32 bytes a cycle
              hop_latency: 5
              link_transfers: true
            drains: [*array]
            connects:
              - {name: SE, type: VSIMD, is_compute: true, attributes: *wire}
