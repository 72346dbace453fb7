"""The data types of tensors: their names, and the room that they take."""

from math import ceil
from typing import NamedTuple


class DType(NamedTuple):
    """A data type. One without a name is only a width, as in COMET's `precision: 8`."""

    # For each element. A block format's share of its common exponent makes this fractional.
    bits: float
    name: str = ""

    def size_bits(self, elements: int) -> int:
        """The size of so many elements, rounded up to a whole bit."""
        numerator, denominator = self.bits.as_integer_ratio() if self.bits % 1 else (self.bits, 1)
        return -(-elements * int(numerator) // denominator)

    @property
    def written(self) -> int | str:
        """As a mapping's `precision` states it."""
        return self.name or ceil(self.bits)


# The bits of each type, and its other spellings: those of PyTorch, MLIR and Tenstorrent.
_TABLE: dict[str, tuple[float, str]] = {
    "float64": (64, "fp64 f64 double"),
    "float32": (32, "fp32 f32 float"),
    "tfloat32": (32, "tf32"),
    "bfloat16": (16, "bf16"),
    "float16": (16, "fp16 f16 half"),
    "float8": (
        8,
        "fp8 f8 e4m3 e5m2 fp8e4m3 fp8e5m2 float8e4m3 float8e4m3fn float8e5m2 f8e4m3 f8e4m3fn "
        "f8e4m3fnuz f8e5m2 f8e5m2fnuz",
    ),
    "float4": (4, "fp4 f4 e2m1 f4e2m1fn"),
    "int32": (32, "i32 si32 ui32 s32 u32 uint32"),
    "int16": (16, "i16 si16 ui16 s16 u16 uint16"),
    "int8": (8, "i8 si8 ui8 s8 u8 uint8"),
    "int4": (4, "i4 si4 ui4 s4 u4 uint4"),
    # Tenstorrent's block formats have one byte of exponent for every 16 elements.
    "bfloat8_b": (8.5, "bfloat8 bfp8 bfp8b bf8b"),
    "bfloat4_b": (4.5, "bfloat4 bfp4 bfp4b bf4b"),
}
DTYPES = {name: DType(bits, name) for name, (bits, _) in _TABLE.items()}

_SPELLINGS = {
    spelling: DTYPES[name]
    for name, (_, others) in _TABLE.items()
    for spelling in (name.replace("_", ""), *others.split())
}


def dtype_named(word: str) -> DType | None:
    """The type that `word` spells, whatever its letter case, hyphens and underscores."""
    letters = word.strip().casefold().replace("_", "").replace("-", "")
    return _SPELLINGS.get(letters.removeprefix("torch.").removeprefix("ttnn."))
