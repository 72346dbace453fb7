from hypothesis import given
from hypothesis import strategies as st

from comet_sim.views.text.layout import section, table


def test_names_go_left_and_numbers_right():
    lines = table(("Unit", "cycles", "kind"), [("A", "5", "x"), ("Longer", "12", "")], left=(0, 2))
    assert lines == ["Unit    cycles  kind", "A            5  x", "Longer      12"]


def test_a_least_width_pads_a_column_and_never_cuts_it():
    assert table(("a", "b"), [("1", "12345")], (), min_widths=(3, 2)) == [
        "  a      b",
        "  1  12345",
    ]


def test_a_name_is_cut_in_its_middle_and_the_last_column_at_its_end():
    lines = table(("a", "b"), [("abcdefghij", "0123456789")], (0, 1), max_width=14)
    assert lines[1] == "ab..ij  0123.."


def test_a_section_without_rows_is_left_out():
    assert section(("a",), [], (0,)) == []


@given(st.lists(st.tuples(st.text(max_size=60), st.text(max_size=60))), st.integers(20, 100))
def test_any_text_stays_printable_and_within_the_width(rows, width):
    lines = table(("a", "b"), rows, (0, 1), max_width=width)
    assert len(lines) == 1 + len(rows)
    assert all(line.isprintable() and len(line) <= width for line in lines)
