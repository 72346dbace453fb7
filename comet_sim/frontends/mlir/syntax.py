"""One grammar for the operations of every dialect, in generic, pretty and keyword syntax.

xdsl's own operation parsers know few of TOSA's and none of PTO's, and stop at the first syntax
that they lack. Here an operation is its name and the atoms, brackets and regions up to the next
operation, so that one that is unknown can still be named, and stepped over.
"""

import re

from xdsl.dialects.builtin import UnitAttr
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from comet_sim.errors import InputError, Place
from comet_sim.frontends.mlir.atoms import AtomParser
from comet_sim.frontends.mlir.clauses import Bracket, SyntaxItem, assemble, bindings, value_of
from comet_sim.frontends.mlir.statements import MlirRegion, MlirStatement

MAX_NESTING = 64
MAX_RESULTS = 10_000

_GAP = r"(?:\s|//[^\n]*+)*+"
_RESULT = r"%[\w$.-]++(?::\d++)?"
_NAME = rf'"[\w$.]++"(?={_GAP}\()|[A-Za-z_][\w$]*+\.[\w$.]++|(?:module|return|call)(?![\w$.])'
_OPERATION = re.compile(rf"(?:({_RESULT}(?:{_GAP},{_GAP}{_RESULT})*+){_GAP}={_GAP})?({_NAME})")
_ALIAS = re.compile(r"[#!][\w$.-]++\s*+=")
_LONE = r"(?:(?:func\.)?return|scf\.yield|pto\.(?:barrier\w*|fence\.\w+|cmo\.\w+|tsync))(?![\w$.])"
# A key and then a sign that no operation starts with. `{ return }` is a region, as is any other
# lone operation that needs no operand, and so is `{}` unless a type or a region follows.
_DICTIONARY = re.compile(
    rf'\{{{_GAP}(?:(?:[\w$.]++|"[^"\n]*+"){_GAP}[=,]|(?!{_LONE})[\w$.]++{_GAP}\}}'
    rf"|\}}{_GAP}[:>{{])"
)
_CLOSERS = {"(": ")", "[": "]", "<": ">", "{": "}"}
_ENDS = (Kind.EOF, Kind.R_BRACE, Kind.CARET_IDENT, Kind.FILE_METADATA_BEGIN)


def parse(text: str, file: str) -> tuple[MlirStatement, ...]:
    """The operations at the top of a file."""
    try:
        return _OperationParser(text, file).top()
    except ParseError as error:
        line = text.count("\n", 0, error.span.start) + 1
        raise InputError(f"this is not MLIR: {error.msg[:200]}", Place(file, line)) from None


class _OperationParser(AtomParser):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.file = file
        self.depth = 0
        # The last position whose line is known, and that line.
        self.counted = (0, 1)

    def top(self) -> tuple[MlirStatement, ...]:
        statements = []
        try:
            while self._current_token.kind != Kind.EOF:
                if self._current_token.kind == Kind.FILE_METADATA_BEGIN:
                    self._skip_resources()
                elif _ALIAS.match(self.text, self.pos):
                    self._alias()
                else:
                    statements.append(self._statement())
        except RecursionError:
            self.raise_error("a type or attribute is nested too deeply")
        except (VerifyException, ValueError, NotImplementedError) as error:
            self.raise_error(str(error))
        return tuple(statements)

    def _skip_resources(self) -> None:
        end = self.text.find("#-}", self.pos)
        if end < 0:
            self.raise_error("this block of resources is not closed")
        self._resume_from(end + 3)

    def _alias(self) -> None:
        name = self._consume_token().text
        self._consume_token()
        if name.startswith("!"):
            self.attribute_aliases[name] = self.parse_type()
        else:
            self.aliases[name] = value_of(self._items())
            # xdsl meets it only as the encoding of a type, which does not matter here.
            self.attribute_aliases[name] = UnitAttr()

    def _statement(self) -> MlirStatement:
        found = _OPERATION.match(self.text, self.pos)
        if found is None:
            self.raise_error(f"an operation should start at {self._current_token.text[:40]!r}")
        position, line = self.counted
        self.counted = (self.pos, line + self.text.count("\n", position, self.pos))
        place = Place(self.file, self.counted[1])
        results = []
        for name, count in re.findall(r"(%[\w$.-]+)(?::(\d+))?", found[1] or ""):
            if int(count or 1) > MAX_RESULTS:
                self.raise_error(f"an operation has more than {MAX_RESULTS} results")
            results += [name, *(f"{name}#{k}" for k in range(1, int(count or 1)))]
        self._resume_from(found.end())
        return assemble(found[2], tuple(results), self._items(), place, found.end())

    def _items(self) -> list[SyntaxItem]:
        """The items from here to the start of the next operation."""
        items: list[SyntaxItem] = []
        while not (
            self._current_token.kind in _ENDS
            or _OPERATION.match(self.text, self.pos)
            or _ALIAS.match(self.text, self.pos)
        ):
            if self._current_token.text in (")", "]", ">"):
                self.raise_error(f"{self._current_token.text!r} closes nothing")
            items.append(self._item())
        return items

    def _item(self) -> SyntaxItem:
        start = self.pos
        if self._current_token.text not in _CLOSERS:
            return SyntaxItem(self.atom(), start)
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.raise_error(f"brackets are nested more than {MAX_NESTING} deep")
        is_region = self.text[start] == "{" and not _DICTIONARY.match(self.text, start)
        value = self._region() if is_region else self._bracket()
        self.depth -= 1
        return SyntaxItem(value, start)

    def _bracket(self) -> Bracket:
        opening = self._consume_token()
        items = []
        while self._current_token.text != _CLOSERS[opening.text]:
            if self._current_token.kind == Kind.EOF or self._current_token.text in ")]>}":
                self.raise_error(f"{opening.text!r} is not closed", opening.span)
            items.append(self._item())
        return Bracket(opening.text, items, self._consume_token().span.end)

    def _region(self) -> MlirRegion:
        opening = self._consume_token()
        header: list[SyntaxItem] = []
        statements = []
        branches = False
        while self._parse_optional_token(Kind.R_BRACE) is None:
            if self._current_token.kind == Kind.EOF:
                self.raise_error("'{' is not closed", opening.span)
            if self._parse_optional_token(Kind.CARET_IDENT) is None:
                statements.append(self._statement())
            elif statements:
                branches = True
                self._items()
            else:
                header = self._items()
        return MlirRegion(bindings(header), tuple(statements), branches)
