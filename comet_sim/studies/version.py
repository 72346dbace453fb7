"""Identifies the installed code, for saved sweep points and for the workers of a cluster."""

import hashlib
from functools import cache
from pathlib import Path

from comet_sim.formats import shipped


@cache
def code_digest() -> str:
    """A hash of the code and the shipped workloads: a change in either may change results."""
    files = [*Path(__file__).parents[1].rglob("*.py"), *shipped.folder("workloads").rglob("*.yaml")]
    # Sorted by content, since a wheel and a checkout keep the same files in different places.
    texts = sorted(path.read_text(encoding="utf-8") for path in files)
    return hashlib.sha256("".join(texts).encode()).hexdigest()
