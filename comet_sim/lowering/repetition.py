"""The thread that stands for the copies of some workloads."""

from collections.abc import Mapping

from comet_sim.program.instructions import Body, Give, Repeat, Test, Wait
from comet_sim.program.program import Draft, Thread
from comet_sim.spec.job import Repetition


def lower_repetition(draft: Draft, repetition: Repetition, ended: Mapping[str, int]) -> None:
    """`ended` has the signal of the end of each piece of work that another waits for."""
    name, after = repetition.name, repetition.after
    test = Test(tuple(ended[before] for before in after), "ge", 1)
    body: Body = (
        Wait(test, what=f"the end of {', '.join(after)}"),
        Repeat(draft.loop(name), repetition.workloads, repetition.times),
    )
    if name in ended:
        body += (Give((ended[name],)),)
    draft.threads.append(Thread(f"repeats of {name}", body))
