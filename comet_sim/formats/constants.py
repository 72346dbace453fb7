"""The `const` map: names that stand for whole numbers or for dimension letters."""

import re
from collections.abc import Mapping

from comet_sim.formats.values import Override, Value, brief, match, nearest

_NAME = re.compile(r"[^\W\d]\w*")


class Constants:
    """Looks tokens up, and remembers which names were used."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.values = values
        self.used: set[str] = set()
        self._folded: dict[str, list[str]] = {}
        for name in values:
            self._folded.setdefault(name.casefold(), []).append(name)
        self._integers: dict[str, int] = {}

    def name(self, token: str) -> str | None:
        """The defined spelling of the constant that `token` names, if any. Marks it as used."""
        alike = [token] if token in self.values else self._folded.get(token.casefold(), [])
        if len(alike) != 1:
            return None
        self.used.add(alike[0])
        return alike[0]

    def is_set(self, token: str) -> bool:
        """Whether `--set` gave this constant."""
        name = match(token, self.values)
        return name is not None and isinstance(self.values[name], Override)

    def scalars(self) -> dict[str, int | str]:
        return {name: value.scalar() for name, value in self.values.items()}

    def hint(self, unused: str) -> str:
        """The end of a warning about an unused constant: the used one that it may be a typo for."""
        close = nearest(unused, self.used)
        return f"; the nearest one in use is {close}" if close else ""

    def resolve(self, token: Value) -> Value:
        """A constant's value, or the token itself where it names none."""
        name = self.name(token.text())
        return token if name is None else self.values[name]

    def integer(self, token: str, at: Value) -> int:
        """A whole number of at least 1, written out or named. `at` is where the token stands."""
        if token not in self._integers:
            if self.name(token) is None and _NAME.fullmatch(token):
                close = nearest(token, self.values, cutoff=0.75)
                remedy = f"Define it under `const`, or with --set {token[:60]}=VALUE."
                remedy += f" The nearest defined one is {close}." if close else ""
                raise at.error(f"the constant {brief(token)} is not defined", remedy)
            self._integers[token] = self.resolve(at.holding(token)).integer(least=1)
        return self._integers[token]
