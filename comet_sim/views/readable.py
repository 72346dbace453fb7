"""Numbers and names as people read them."""

from collections.abc import Sequence


def plain(text: str, width: int = 0) -> str:
    """`text` with unprintable characters replaced, and cut in the middle to `width` if given."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    if not width or len(text) <= width:
        return text
    tail = (width - 2) // 2
    return f"{text[: width - 2 - tail]}..{text[-tail:]}"


def percent(share: float) -> str:
    """A share as a percentage. One that is only close to 0 or 1 never prints as 0% or 100%."""
    if 1e-9 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-6:
        return ">99.9%"
    return f"{share:.1%}" if 1e-9 < share < 0.0995 or 0.99 < share <= 0.999 else f"{share:.0%}"


def size(amount_bytes: float) -> str:
    return _scaled(amount_bytes, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB"))


def energy(amount_pj: float) -> str:
    return _scaled(amount_pj, 1000, ("pJ", "nJ", "uJ", "mJ", "J", "kJ"))


def power(amount_mw: float) -> str:
    return _scaled(amount_mw, 1000, ("mW", "W", "kW"))


def duration(time_us: float) -> str:
    return _scaled(time_us * 1e3, 1000, ("ns", "us", "ms", "s"))


def count(amount: float) -> str:
    return _scaled(amount, 1000, ("", "k", "M", "G", "T", "P")).strip()


def wait(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"


def repeated(times: int) -> str:
    return "repeated once" if times == 1 else f"repeated {times:,} times"


def _scaled(amount: float, step: int, units: Sequence[str]) -> str:
    place = 0
    while amount >= 999.5 and place < len(units) - 1:
        amount /= step
        place += 1
    return f"{amount:,.0f} {units[place]}" if amount >= 999.5 else f"{amount:.3g} {units[place]}"
