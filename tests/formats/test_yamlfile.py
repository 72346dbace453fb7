import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from comet_sim.errors import InputError, Place
from comet_sim.formats.yamlfile import from_data, merge, parse, read


def top(text, warnings=None):
    return parse(text, "f.yaml").table([] if warnings is None else warnings)


@pytest.mark.parametrize(
    ("text", "number"),
    [("010", 10), ("1e3", 1000), ("'64'", 64), ("64.0", 64), ("1_024", 1024), ("0x10", 16)],
)
def test_numbers_mean_what_people_mean(text, number):
    assert top(f"a: {text}").integer("a") == number


@pytest.mark.parametrize(
    "text", ["1.5", "1x", "1:30", "1,024", ".nan", ".inf", "1e999", "true", "[1]", "-1", "9" * 5000]
)
def test_what_is_no_whole_number_is_refused_at_its_line(text):
    with pytest.raises(InputError, match=r"f\.yaml:2: a must be") as caught:
        top(f"b: 1\na: {text}").integer("a")
    assert len(str(caught.value)) < 200


def test_names_that_yaml_takes_for_booleans_stay_names():
    found = parse("N: [Y, N, NO, on]\nY: 2001-01-01", "f.yaml").plain()
    assert found == {"N": ["Y", "N", "NO", "on"], "Y": "2001-01-01"}


def test_keys_and_keywords_match_in_any_case():
    table = top("MESHX: 2\nKind: RING\nfast: Yes")
    assert table.integer("meshX") == 2
    assert table.choice("kind", ("mesh", "ring")) == "ring"
    assert table.flag("FAST") is True


@pytest.mark.parametrize("text", ["bw: 1\nx: 0\nbw: 2", "bw: 1\nx: 0\nBW: 2", "bw: 1\n---\nbw: 2"])
def test_a_repeated_key_is_refused_with_both_lines(text):
    with pytest.raises(InputError, match=r"f\.yaml:3: .* twice; the first is at f\.yaml:1"):
        top(text)


def test_a_key_in_two_files_is_refused():
    with pytest.raises(InputError, match=r"b\.yaml:1: .*a\.yaml:1"):
        merge([parse("x: 1", "a.yaml"), parse("x: 1", "b.yaml")])


def test_an_unknown_key_is_named_with_the_nearest_known_one():
    warnings = []
    with top("bw: 1\nhop_latncy: 5", warnings) as table:
        assert (table.number("bw"), table.number("hop_latency", 1)) == (1, 1)
    assert warnings == [
        "f.yaml:2: unknown key 'hop_latncy' is ignored; the nearest known key is hop_latency"
    ]


def test_a_missing_key_points_at_its_misspelling():
    with pytest.raises(InputError, match="Is 'tensor' meant to be tensors"):
        top("tensor: [A]")["tensors"]


def test_own_keys_win_over_merged_ones():
    table = top("a: &a {x: 1, y: 2}\nb: &b {y: 3, z: 4}\nc: {X: 5, <<: [*a, *b]}")
    assert table["c"].plain() == {"X": "5", "y": "2", "z": "4"}


def test_bom_and_crlf_change_nothing(tmp_path):
    path = tmp_path / "f.yaml"
    path.write_bytes(b"\xef\xbb\xbfa: 1\r\nb: [2]\r\n")
    assert read(path).plain() == {"a": "1", "b": ["2"]}
    assert read(path).table([])["b"].place == Place(str(path), 2)


def alias_bomb():
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 30)]
    return "\n".join(lines).encode()


def alias_tower():
    return "\n".join(["a0: &a0 [x]", *(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 200))]).encode()


BAD_FILES = {
    "1,000,000 nodes": alias_bomb,
    "nested deeper than the limit of 100": lambda: b"a: " + b"[" * 1_000_000,
    "nested deeper": alias_tower,
    "limit of 16 MB": lambda: b"#" * (16 * 2**20 + 1),
    "does not follow a finished": lambda: b"a: &a [*a]",
    "not UTF-8": lambda: "a: 1".encode("utf-16"),
    "control characters": lambda: b"a: \x00",
    "is empty": lambda: b"# nothing\n",
    r":2: this is not valid YAML": lambda: b"a:\n\tb: 1",
    r"line 2 is 'b:\\xa01'": lambda: "a: 1\nb:\xa01\nc: 1".encode(),
    "must be a map": lambda: b"- a\n- b",
    "a key must be a name": lambda: b"{[a]: 1}",
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, cause):
    (tmp_path / "f.yaml").write_bytes(BAD_FILES[cause]())
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "f.yaml")


def test_nesting_up_to_the_limit_is_read():
    assert parse("a: " + "[" * 99 + "]" * 99, "f.yaml").is_map
    with pytest.raises(InputError, match="nested deeper"):
        parse("a: " + "[" * 100 + "]" * 100, "f.yaml")


def test_dictionaries_may_hold_numpy_numbers_but_not_themselves():
    table = from_data({"a": np.int64(3), "b": np.float32(0.5), "c": True}, "d").table([])
    assert (table.integer("a"), table.number("b"), table.flag("c")) == (3, 0.5, True)
    loop = {}
    loop["a"] = loop
    with pytest.raises(InputError, match="nested deeper"):
        from_data(loop, "d")


WORDS = st.text("abNY01e .:-#", min_size=1, max_size=5)
TREES = st.recursive(
    WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(WORDS, TREES, min_size=1, max_size=3), st.booleans())
def test_what_pyyaml_writes_is_read_back(data, flow):
    assert parse(yaml.safe_dump(data, default_flow_style=flow), "f.yaml").plain() == data
