from hypothesis import given
from hypothesis import strategies as st
from simpy import Environment

from comet_sim.sim.processes.alarms import Alarms


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 20)), max_size=12))
def test_a_process_wakes_once_at_each_time_however_the_alarms_are_set(plan):
    env, woken, wanted = Environment(), [], set()
    alarms = Alarms(env)

    def sleeper():
        while True:
            woken.append(((yield from alarms.sleep()), env.now))

    def setter():
        for pause, ahead in plan:
            if pause:
                yield env.timeout(pause)
            wanted.add(env.now + ahead)
            alarms.set(env.now + ahead)

    env.process(sleeper())
    env.process(setter())
    env.run()
    assert woken == [(time, time) for time in sorted(wanted)]
