"""The sandbox: confined worker processes, and the shell, daemons and Python that run in them.

`Worker` starts a process in namespaces of its own. Inside one, `Shell` runs an agent's commands, and `Daemon` runs a
program that lasts for the episode. `PythonSandbox` runs an agent's Python.

It is written on system calls, and not with bubblewrap, for two reasons. Bubblewrap builds a fresh sandbox for each
command, which `benchmarks/libraries.py` measures as slower than a whole step of ours (see docs/performance.md). And it
can load a seccomp filter, but it hands back no seccomp listener. We need one to pause a command at each program's start
and at each change to the network, so that every one is counted and graded.
"""
