# COMET's cloud machine: 16 clusters of 16 cores, 50 B/cycle of DRAM
# The figures are those of COMET (arXiv 2509.00599), file iterative_mapper/arch_cloud.yaml.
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
      bw: 50
      width: 8
      parent_read_energy: 800
      parent_write_energy: 800
      child_read_energy: 800
      child_write_energy: 800
  - name: GBuffer  # 8 MiB a cluster
    attributes:
      width: 4096
      depth: 2048
      child_read_bw: 2048
      child_write_bw: 2048
      parent_read_bw: 2048
      parent_write_bw: 2048
      link_read_bw: 256
      link_write_bw: 256
      parent_read_energy: 994
      parent_write_energy: 1111
      child_read_energy: 994
      child_write_energy: 1111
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
      link_read_bw: 256
      link_write_bw: 256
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
          meshX: 4
          meshY: 4
          connection_type: MeshNetwork
          bw: 256
          channel_width: 2048  # bits a flit
          queuing_delay: 2  # cycles a flit, so a link moves 128 bytes a cycle
          hop_latency: 5
          broadcast_support: true
          link_transfers: true
        fills:
          - name: IB
            type: InputBuffer
            attributes: &operand_mesh
              meshX: 4
              meshY: 4
              connection_type: MeshNetwork
              bw: 256
              channel_width: 2048  # bits a flit
              queuing_delay: 2  # cycles a flit, so a link moves 128 bytes a cycle
              hop_latency: 5
              broadcast_support: true
            fills:
              - &array
                name: GEMMEngine
                type: SystolicArray
                is_compute: true
                attributes: &wire {meshX: 1, connection_type: MeshNetwork, bw: 256}
          - name: WB
            type: WeightBuffer
            attributes: *operand_mesh
            fills: [*array]
        drains:
          - name: OB
            type: OutputBuffer
            attributes:
              meshX: 4
              meshY: 4
              connection_type: MeshNetwork
              bw: 256
              channel_width: 2048  # bits a flit
              queuing_delay: 2  # cycles a flit, so a link moves 128 bytes a cycle
              hop_latency: 5
              link_transfers: true
            drains: [*array]
            connects:
              - {name: SE, type: VSIMD, is_compute: true, attributes: *wire}
