"""Period skipping: finds loops that have reached a steady state, and jumps over whole periods.

A pipelined loop soon repeats itself: every few iterations, each thread does the same tasks in the
same time. Such a run of iterations is a *period*. Once one has been measured, the remaining ones
need not be simulated. The method has four steps.

1. Before the run, `groups.py` picks the loops whose iterations are all alike. The threads in a
   loop that signal one another are a *sync group*. Sync groups of one loop that share a station
   (a compute unit, or a domain of ports and links) are a *contention group*.
2. During the run, each such thread leaves a *mark* when it starts an iteration: the time, and a
   copy of its counters. When the slowest has gone round, `measure.py` looks for a window of
   iterations that took every thread equally long. The threads then stand to one another as they
   did before the window, so it will repeat.
3. `skipper.py` decides how many periods to skip. The last iteration is always simulated. Threads
   outside the group that use its stations (`outsiders.py`) must not do anything new meanwhile,
   unless they are in a steady *concurrent loop*, which is then skipped too.
4. `jump.py` adds the skipped iterations to the loop indices, adds as many periods' worth to the
   counters, and postpones all that the threads have under way by the time skipped. The clock is
   not touched: the threads are simply idle until it gets there.

A period is cached under its *phase signature*, the threads' positions relative to one another, so
that an inner loop which is entered again in the same state is skipped without measuring it anew.

Counts stay exact, and times are extrapolated. `known_fields.py` stops a run if the state or the
instructions have gained a field that these steps do not account for.
"""
