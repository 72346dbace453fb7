import pytest
from hypothesis import given
from hypothesis import strategies as st

from comet_sim.errors import InputError, Place
from comet_sim.spec.formula import Formula, FunctionCall, formula_of, parse, step_type
from comet_sim.spec.problem import Operation, Tensor


def operation(computes, output="MN", **inputs):
    tensors = {name: Tensor(name, tuple(dims)) for name, dims in {**inputs, "Z": output}.items()}
    return Operation("OP", tuple(inputs), "Z", (), tensors, computes)


def test_precedence_is_that_of_arithmetic():
    power = FunctionCall("neg", (FunctionCall("pow", ("C", 2.0)),))
    assert parse("A - B * -C^2") == Formula(
        FunctionCall("-", ("A", FunctionCall("*", ("B", power))))
    )
    assert parse("A / B / 1e-5") == Formula(
        FunctionCall("/", (FunctionCall("/", ("A", "B")), 1e-5))
    )


def test_max_of_one_argument_reduces_and_of_two_does_not():
    assert parse(" MAX( S )\r\n") == Formula("S", "max")
    assert parse("max(D, T)") == Formula(FunctionCall("max", ("D", "T")))


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (operation("exp(S - D)", S="MN", D="M"), "add+exp"),
        (operation("sum(X * X)", "M", X="MN"), "mult+rowsum"),
        (operation("sum(X * Y)", "M", X="MN", Y="MN"), "mult+rowsum"),
        (operation("sum(A * B / sqrt(K))", A="MK", B="KN"), "gemm"),
        (operation("max(A * B)", A="MK", B="KN"), "mult+rowmax"),
        (operation("X * (1 / sqrt(N))", X="MN"), "mult"),
        (operation("(X - U) * (X - U)", X="MN", U="M"), "add+mult"),
        (operation("X ** 2", X="MN"), "mult"),
        (operation("X", X="MN"), "add"),
    ],
)
def test_cost(op, expected):
    assert step_type(op) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "ends where a name"),
        ("exp(X", "ends where ')'"),
        ("X Y", "has 'Y' where an operator"),
        ("open(X)", "calls open"),
        ("X.real", "has '.'"),
        ("clamp(X, 0)", "takes 3"),
        ("sum(X) / N", "enclose the whole"),
        ("(" * 400 + "X" + ")" * 400, "nested"),
        ("X+" * 400 + "X", "nested"),
        ("X" * 2000, "limit"),
    ],
)
def test_bad_text_is_refused_with_its_place(text, said):
    with pytest.raises(InputError) as caught:
        parse(text, Place("p.yaml", 7))
    assert str(caught.value).startswith("p.yaml:7")
    assert said in str(caught.value)


def test_names_and_reductions_must_suit_the_operation():
    with pytest.raises(InputError, match="uses Q"):
        formula_of(operation("X + Q", X="MN"), "MN")
    with pytest.raises(InputError, match="how to reduce over N"):
        formula_of(operation("X * X", "M", X="MN"), "MN")


@given(st.lists(st.sampled_from([*"XN2.()+-*/^, é²", "max", "sum", "1e"]), max_size=12))
def test_text_parses_the_same_in_brackets_or_is_refused(tokens):
    text = "".join(tokens)
    try:
        formula = parse(text)
    except InputError:
        return
    assert parse(f"({text})") == formula
