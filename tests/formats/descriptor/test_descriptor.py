import json

import pytest

import comet_sim
from comet_sim.machine.build import build_machine
from comet_sim.machine.layout import chip_links
from tests.formats.samples import placeless, refusal
from tests.reference import reference

CHIP = """{arch = <wormhole_b0>, grid = 7x8, l1_size = 1499136, l1_unreserved_base = 99104,
  num_dram_channels = 6, dram_channel_size = 1073741824, // a comment with a ] in it
  physical_cores = {worker = [ 18x18,  18x19] dram = [ 0x0]}, banks = [(7, 3), (0, 0)],
  supported_data_types = [<f32>, <bf16>]}"""
CHANNELS = ", [<[0, 8, 0], [1, 0, 0]>, <[0, 9, 0], [1, 1, 0]>, <[1, 8, 0], [2, 0, 0]>]"


def mlir(chips=CHIP, indices="0, 0, 0", channels=CHANNELS, dialect="ttcore"):
    return f"""// CHECK: #{dialect}.system_desc<nonsense
module attributes {{a = #{dialect}.system_desc<[{{role = host, target_triple = "x>86"}}],
  [{chips}], [{indices}], [1 : i32, 0 : i32], [ 0x0x0x0]{channels}>}} {{}}"""


def written(tmp_path, text, name="system.mlir"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def hardware(tmp_path, text, **options):
    return comet_sim.load(arch=written(tmp_path, text), **options).hardware


@pytest.mark.parametrize("dialect", ["tt", "ttcore"])
def test_sizes_come_from_the_descriptor_and_rates_from_the_model(tmp_path, dialect):
    found = hardware(tmp_path, mlir(dialect=dialect))
    model = comet_sim.load(arch="wormhole").hardware
    grid, l1, dram = found.uplink("L1"), found.memory("L1"), found.memory("DRAM")
    assert (found.chips, grid.mesh_y, grid.mesh_x, chip_links(found)) == (3, 7, 8, 3)
    assert (l1.capacity_bytes, dram.capacity_bytes) == (1499136 - 99104, 6 * 2**30)
    assert (dram.ports, dram.child_read_bw) == (6, model.memory("DRAM").child_read_bw / 2)
    assert grid.link_bw == model.uplink("L1").link_bw
    per_byte = [m.child_read_energy_pj / m.word_bytes for m in (l1, model.memory("L1"))]
    assert per_byte[0] == pytest.approx(per_byte[1])


def test_json_gives_the_same_machine(tmp_path):
    def channel(a, y0, b, y1):
        ends = {"ethernet_core_coord0": {"y": y0, "x": 0}, "ethernet_core_coord1": {"y": y1}}
        return ends | {"device_id1": b} | ({"device_id0": a} if a else {})

    chip = {"grid_size": {"y": 7, "x": 8}, "l1_size": 1499136, "l1_unreserved_base": 99104}
    system = {
        "chip_descs": [chip | {"num_dram_channels": 6, "dram_channel_size": 2**30}],
        "chip_desc_indices": [0, 0, 0],
        "chip_capabilities": ["HostMMIO", 0, 0],
        "chip_channels": [channel(0, 8, 1, 0), channel(0, 9, 1, 1), channel(1, 8, 2, 0)],
    }
    text = json.dumps({"version": {"major": 0}, "system_desc": system}, indent="\t")
    job = comet_sim.load(arch=written(tmp_path, text, "system.json"))
    assert placeless(job.hardware) == placeless(hardware(tmp_path, mlir()))
    assert job.warnings == ()
    assert "not valid JSON" in str(refusal(arch=written(tmp_path, text[:200], "cut.json")))


def test_chips_without_channels_form_a_ring_with_a_warning(tmp_path):
    job = comet_sim.load(arch=written(tmp_path, mlir(indices="0, 0, 0, 0", channels="")))
    assert chip_links(job.hardware) == 4
    assert "no channels between its 4 chips" in job.warnings[0]


def test_a_channel_listed_from_both_ends_is_one_link(tmp_path):
    both = ", [<[0, 0, 0], [1, 0, 0]>, <[1, 0, 0], [0, 0, 0]>]"
    assert chip_links(hardware(tmp_path, mlir(indices="0, 0", channels=both))) == 1


def test_options_apply_on_top(tmp_path):
    found = hardware(tmp_path, mlir(), chips="2x2", topology="mesh", constants={"DRAM.bw": 60})
    assert (found.chips, chip_links(found), found.memory("DRAM").child_read_bw) == (4, 4, 60)


def test_unlike_chips_are_all_the_smallest(tmp_path):
    text = mlir(chips=f"{CHIP}, {CHIP.replace('7x8', '8x6')}", indices="0, 1, 1")
    job = comet_sim.load(arch=written(tmp_path, text))
    assert job.hardware.instances("L1") == 3 * 7 * 6
    assert "the chips differ" in job.warnings[0]


@pytest.mark.parametrize(("grid", "cores", "grows"), [("10x8", 80, False), ("12x12", 144, True)])
def test_a_larger_grid_gives_each_core_a_router_of_its_own(tmp_path, grid, cores, grows):
    text = mlir(CHIP.replace("7x8", grid), "0", "")
    job = comet_sim.load(arch=written(tmp_path, text))
    memories = build_machine(job.hardware).memories
    routers = {router for memory in memories for router in memory.attachments[0].routers}
    assert (len(routers), bool(job.warnings)) == (cores + 6, grows)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("func.func @main() { return }", "holds no system descriptor"),
        (mlir(CHIP.replace("wormhole_b0", "quasar")), "no model of the architecture 'quasar'"),
        (mlir("", "", ""), "has no chips"),
        (mlir(indices="0, 1, 0"), "must be at most 0"),
        (mlir(indices="0, 0"), "a channel joins chips 1 and 2"),
        (mlir(channels=", [<[0, 1], [1, 0]>]"), "cannot read this channel"),
        (mlir(CHIP.replace("7x8", "0x8")), "must be at least 1"),
        (mlir(CHIP.replace("7x8", "9999x9999")), "limit of 65,536"),
        (mlir(CHIP.replace("l1_size", "size")), "lacks a value for l1_size"),
        (mlir(f"{CHIP}, {CHIP.replace('wormhole_b0', 'blackhole')}", "0, 1, 1"), "mixes"),
        ("#tt.system_desc<[], []>", "4 to 6 lists"),
        ("#tt.system_desc<" + "[" * 5000, "nested deeper"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_descriptor_is_refused(tmp_path, text, cause):
    assert cause in str(refusal(arch=written(tmp_path, text)))


def test_every_truncation_is_refused(tmp_path):
    text = mlir()
    for end in range(text.rindex("system_desc<") + 12, text.rindex(">")):
        assert "cut short" in str(refusal(arch=written(tmp_path, text[:end]))), end


# Chips, cores a chip and links, counted in the files themselves.
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("old_wh_1chip", (1, 64, 0)),
        ("old_wh_2chip_channel", (2, 64, 1)),
        ("wh_1chip_inline", (1, 64, 0)),
        ("wh_1chip_multiline", (1, 64, 0)),
        ("wh_2chip_channel", (2, 64, 1)),
        ("wh_2chip_no_channels", (2, 64, 1)),
        ("wh_4chip_collectives", (4, 64, 4)),
        ("bh_1chip_7_dram", (1, 110, 0)),
        ("bh_32chip_120_channels", (32, 120, 120)),
    ],
)
def test_tenstorrents_own_descriptors_load(name, expected):
    found = comet_sim.load(arch=reference("tt-system-desc") / f"{name}.mlir").hardware
    assert (found.chips, found.instances("L1") // found.chips, chip_links(found)) == expected
    assert len(build_machine(found).memories) == expected[0] * (expected[1] + 1)


@pytest.mark.parametrize("channels", [CHANNELS, ""])
def test_an_older_descriptor_has_no_list_of_cpus(tmp_path, channels):
    text = mlir(channels=channels)
    older = text.replace('[{role = host, target_triple = "x>86"}],', "")
    found = hardware(tmp_path, older)
    assert (older != text, found.chips) == (True, 3)
    assert placeless(found) == placeless(hardware(tmp_path, text))
