"""Finding the flows that a change on one node can have affected, where routes are static.

A flow whose path cannot cross the changed node is not probed again. That is so when one router is the only way from the
node to both ends of the flow. A packet that strays towards the node has to come back through that router, which would
send it the same way again, so it never arrives whatever the node does.

The argument fails if the router can treat one packet in two ways. So the caller must stop using `Scope` once there is a
policy rule or NAT that it did not set up itself.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from netarena_gym.netmodel.flows import Flow


class Scope:
    """The cabling of a network, from which the flows that a change can affect are worked out.

    `segments` lists the nodes on each subnet or link.
    """

    def __init__(self, segments: Iterable[Sequence[str]], flows: Sequence[Flow]) -> None:
        self.flows = flows
        self._segments_of: defaultdict[str, list[Sequence[str]]] = defaultdict(list)
        for nodes in segments:
            for node in nodes:
                self._segments_of[node].append(nodes)

    def affected_by(self, changed: str) -> set[int]:
        """Return the numbers of the flows that a change on this node can have affected."""
        can_cross = self.reach(changed)
        return {
            number
            for number, flow in enumerate(self.flows)
            # A published address may belong to a third node.
            if flow.address != flow.target_address or can_cross(flow.source, flow.target)
        }

    def reach(self, changed: str) -> Callable[[str, str], bool]:
        """Return a test of whether the traffic between two nodes can cross this one."""
        shields = dict.fromkeys(self._segments_of, 0)  # For each node, a bit for each router between it and the change.
        routers = (node for node, segments in self._segments_of.items() if len(segments) > 1 and node != changed)
        for bit, router in enumerate(routers):
            for node in shields.keys() - self._reached(changed, without=router):
                shields[node] |= 1 << bit
        return lambda source, target: not shields[source] & shields[target]

    def _reached(self, start: str, without: str) -> set[str]:
        """Return the nodes that `start` reaches without passing the router `without`."""
        reached, frontier = {start}, [start]
        while frontier:
            for segment in self._segments_of.get(frontier.pop(), ()):
                fresh = set(segment) - reached - {without}
                reached |= fresh
                frontier += fresh
        return reached
