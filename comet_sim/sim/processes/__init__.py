"""The simpy processes: compute units, memory ports and links, the network, and a timer."""
