"""Reviewing an agent's changes: what they are, whether the faults are gone, and what they do to all other traffic.

The probe tries only the flows that a task lists. A review covers the rest. It reads each node's real state
(`snapshot`), splits all traffic into the classes that the constants in that state can tell apart (`matches`), and sends
real packets for each class that a change can have affected (`conversation`). The same packets are sent through copies
of the network as it was at the start and as it is when healthy (`audit`). What cannot be judged in this way is refused
before it takes effect (`refusals`). All of this runs in the worker, and the caller
imports only `lab`, `results` and `matches`.
"""
