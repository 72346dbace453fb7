"""Flags, barriers and fences, which order a core's pipes."""

import re
from collections.abc import Sequence

from comet_sim.frontends.mlir.pto.rank import Handler, Rank
from comet_sim.frontends.mlir.pto.values import Value
from comet_sim.frontends.mlir.statements import MlirStatement
from comet_sim.spec.kernel import Barrier, Flag, Pipe

_PIPES: dict[str, Pipe] = {"S": "scalar", "MTE2": "load", "MTE3": "store", "V": "vector"}


def handler(name: str) -> Handler | None:
    if re.fullmatch(r"pto\.(set|wait)_flag(_dyn)?", name):
        return _flag
    if re.fullmatch(r"pto\.(barrier\w*|fence\.\w+)", name):
        return _barrier
    if re.fullmatch(r"pto\.(cmo\.\w+|(set|wait)_flag\w+|\w+_event|tsync)", name):
        return _nothing
    return None


def _flag(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    given = statement.attributes
    text = str([statement.literals, *(given.get(k) for k in ("src_pipe", "dst_pipe", "event_id"))])
    pipes, events = re.findall(r"PIPE_(\w+)", text), re.findall(r"EVENT_ID(\d{1,9})", text)
    events += [rank.integer(statement, name) for name in statement.operands]
    if len(pipes) != 2 or len(events) != 1:
        example = "[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]"
        raise statement.error("needs two pipes and an event", f"Write them as {example}.")
    # No work is simulated on the other pipes, so there is nothing to wait for.
    if all(pipe in _PIPES for pipe in pipes):
        source, target = (_PIPES[pipe] for pipe in pipes)
        waits = f"wait_flag, {statement.place}" if "wait" in statement.name else ""
        rank.actions.append(Flag(source, target, int(events[0]), waits))
    return ()


def _barrier(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    """Adds a barrier across pipes. One within a pipe is dropped, since a pipe runs in order."""
    named = re.findall(r"PIPE_(\w+)", str([statement.literals, statement.attributes]))
    if "ALL" in named or not (named or statement.name == "pto.barrier_sync"):
        rank.actions.append(Barrier())
        rank.stores.clear()
    return ()


def _nothing(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    """Ignores cache operations, which are not simulated, and events, which data order implies."""
    return ()
