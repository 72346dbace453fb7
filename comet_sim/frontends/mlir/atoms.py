"""The smallest parts of MLIR text, read by xdsl: types, constants, maps and other attributes."""

import re
from functools import partial

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineDimExpr
from xdsl.parser import AttrParser, ParserState
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from comet_sim.frontends.mlir.statements import INDEX_BITS, Dense, IndexMap, Type, Use

# A longer constant is stepped over unread: only its type matters.
MAX_DENSE_CHARACTERS = 400

_DENSE = re.compile(r"(dense|dense_resource|sparse|opaque)\s*<")
_SHAPED = re.compile(r"(tensor|memref|vector|complex|tuple)\s*<")
_BUILTIN = re.compile(r"(array|affine_map|affine_set|strided)\s*<")
_PLAIN_TENSOR = re.compile(r"tensor<[\w?*]+>")
_NUMBER = re.compile(r"-?(?:0x[0-9A-Fa-f]+|\d+\.?\d*(?:[eE][-+]?\d+)?)|true|false")
_RESULT_NUMBER = re.compile(r"#\d+")


class _Lexer(MLIRLexer):
    # Possessive, since xdsl's own patterns backtrack without end on a string that is not closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')
    _whitespace_regex = re.compile(r"(?://[^\n]*+|\s++)*+")


class AtomParser(AttrParser):
    def __init__(self, text: str, file: str) -> None:
        context = Context(allow_unregistered=True)
        super().__init__(ParserState(_Lexer(Input(text, file))), context)
        self.text = text
        self.aliases: dict[str, object] = {}
        self._tensors: dict[str, Type] = {}

    def atom(self) -> object:
        """An operand, type, number, constant, map or string; any other token as its text."""
        token = self._current_token
        if token.kind == Kind.BARE_IDENT and (found := self._builtin()) is not None:
            return found
        if token.kind == Kind.EXCLAMATION_IDENT:
            return _plain(self.parse_type())
        if token.kind == Kind.HASH_IDENT:
            return self._dialect_attribute()
        if token.kind in (Kind.INTEGER_LIT, Kind.FLOAT_LIT):
            return self.parse_number()
        self._consume_token()
        if token.kind == Kind.MINUS and (number := self.parse_optional_number()) is not None:
            return -number
        if token.kind == Kind.PERCENT_IDENT:
            several = _RESULT_NUMBER.match(self.text, token.span.end)
            suffix = self._consume_token().text if several else ""
            return Use(token.text + suffix.removesuffix("#0"))
        if token.kind == Kind.AT_IDENT:
            return token.text.replace('"', "")
        return token.text

    def _builtin(self) -> object:
        if plain := _PLAIN_TENSOR.match(self.text, self.pos):
            # A model spells out the same few types thousands of times.
            if plain[0] in self._tensors:
                self._resume_from(plain.end())
            else:
                self._tensors[plain[0]] = _plain(self.parse_type())
            return self._tensors[plain[0]]
        if dense := _DENSE.match(self.text, self.pos):
            return self._dense(dense)
        if _SHAPED.match(self.text, self.pos):
            return _plain(self.parse_type())
        if _BUILTIN.match(self.text, self.pos):
            return _value(self.parse_attribute())
        if (scalar := self._parse_optional_integer_or_float_type()) is not None:
            return _plain(scalar)
        return self.parse_optional_boolean()

    def _dense(self, opening: re.Match[str]) -> Dense:
        end = self.text.find(">", opening.end())
        if end < 0:
            self.raise_error("this constant is not closed")
        self._resume_from(end + 1)
        if opening[1] != "dense" or end - opening.end() > MAX_DENSE_CHARACTERS:
            return Dense()
        payload = self.text[opening.end() : end]
        if '"' in payload:
            return Dense()
        return Dense(tuple(_number(text) for text in _NUMBER.findall(payload)))

    def _dialect_attribute(self) -> object:
        name = self._consume_token().text
        if self._current_token.kind == Kind.LESS:
            return f"{name}<{self._parse_dialect_symbol_body()}>"
        # Locations are defined after their use.
        return self.aliases.get(name, name)


def _number(text: str) -> float:
    if text in ("true", "false"):
        return int(text == "true")
    if "x" in text:
        return int(text, 16)
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _value(attribute: Attribute) -> object:
    if isinstance(attribute, builtin.DenseArrayBase):
        return tuple(attribute.iter_values())
    if isinstance(attribute, builtin.AffineMapAttr):
        results = (
            part.position if isinstance(part, AffineDimExpr) else frozenset(part.used_dims())
            for part in attribute.data.results
        )
        at = None if attribute.data.num_symbols else partial(attribute.data.eval, symbols=())
        return IndexMap(attribute.data.num_dims, tuple(results), at)
    return str(attribute)


def _plain(type_: Attribute) -> Type:
    if isinstance(type_, builtin.TensorType | builtin.MemRefType | builtin.VectorType):
        element = _plain(type_.element_type)
        shape = tuple(None if n == builtin.DYNAMIC_INDEX else n for n in type_.get_shape())
        return Type(type_.name, shape, element.element, element.bits)
    if isinstance(type_, builtin.UnrankedTensorType):
        element = _plain(type_.element_type)
        return Type("tensor", None, element.element, element.bits)
    if isinstance(type_, builtin.UnregisteredAttr):
        name, body = type_.attr_name.data, type_.value.data
        # A quantised type starts with the integer that stores it, and TOSA's own end in theirs.
        width = re.match(r"[iu](\d+)", body) or re.search(r"int(\d+)$", name)
        return Type(name, (), f"!{name}", int(width[1]) if width else 0, body)
    if isinstance(type_, builtin.ComplexType):
        return Type("scalar", (), str(type_), 2 * _plain(type_.element_type).bits)
    if isinstance(type_, builtin.IndexType):
        return Type("scalar", (), "index", INDEX_BITS)
    if isinstance(type_, builtin.FixedBitwidthType):
        return Type("scalar", (), str(type_), type_.bitwidth)
    return Type(type_.name)
