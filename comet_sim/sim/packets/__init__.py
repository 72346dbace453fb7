"""The packet model's data and preparation. Its simpy processes are in `sim/processes/`.

Before the run, `sizes.py` decides how finely transfers are cut, and `itinerary.py` turns each
route into hops. During the run, `queues.py` holds the packets that wait, and `LinkProcess`,
`PortProcess` and `PacketNetwork` move them. After it, `lateness.py` completes the trace.
"""
