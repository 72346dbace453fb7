"""A mapping as a loop nest with buffers.

A plan lists statements (fills, computations, collectives, drains and readbacks), each with the
loops and the instances on which it runs. It has no times. Start at `build.plan`; `model.py` has the
types, and `docs/architecture.md` a worked example and a glossary.
"""
