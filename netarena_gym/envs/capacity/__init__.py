"""Datacenter capacity planning: a request in words about a MALT topology, answered with Python.

The topology is called a fabric, and a request is made of one or more operations. The agent's code edits a networkx copy
of the fabric in the sandbox (`interpreter.py`, `workspace.py`). Its edits come back as a patch (`messages.py`), which
`grader.py` judges outside the sandbox.
"""
