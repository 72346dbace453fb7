# The accelerator on whose RTL TileFlow was validated (github.com/pku-liang/TileFlow): one 16 x 16
# array, DRAM at 8 bytes a cycle and a buffer at 64. The size of the buffer is only large enough
# for every tiling. Nothing is fitted.
ComputeTiles:
  - name: SystolicArray
    attributes: {array_rows: 16, array_cols: 16, overlap_loads: true}
MemoryTypes:
  - {name: DRAM, attributes: {bw: 8}}
  - {name: Buffer, attributes: {size: 1MiB, bw: 64}}
Hierarchy:
  - name: DRAM
    type: DRAM
    connects:
      - name: Buffer
        type: Buffer
        attributes: {meshX: 1, bw: 64}
        connects:
          - {name: Array, type: SystolicArray, attributes: {bw: 64}}
