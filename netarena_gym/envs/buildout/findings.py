"""Findings: the facts that one probe of the network can establish, from which the checks are decided.

The worker and the simulator both report them. Each is a string that serves only as a key, and is never parsed. Flows go
by their index in `Checklist.flows`.
"""


def fails(flow: int) -> str:
    """Return the finding that a flow is not as intended: it is blocked and must work, or the reverse."""
    return f"flow {flow} fails"


def enters(dev: str, flow: int) -> str:
    """Return the finding that a flow's request came in by this interface."""
    return f"flow {flow} enters {dev}"


def busy(dev: str) -> str:
    """Return the finding that some traffic came in by this interface."""
    return f"{dev} is busy"


def owns(node: str, address: str) -> str:
    """Return the finding that a node has this address."""
    return f"{node} owns {address}"
