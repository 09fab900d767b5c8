"""What one look at the network can find. The worker and the simulator both report in these words."""


def fails(flow: int) -> str:
    return f"flow {flow} fails"


def enters(dev: str, flow: int) -> str:
    """The flow's request came in by this interface."""
    return f"flow {flow} enters {dev}"


def busy(dev: str) -> str:
    """Any traffic came in by this interface."""
    return f"{dev} is busy"


def owns(node: str, address: str) -> str:
    return f"{node} owns {address}"
