"""The worker's side of a `BuildoutLab`: besides probing flows, it taps links and reads nodes' addresses."""

from collections.abc import Mapping, Sequence

from netarena_gym.emulator.netlink import Netlink, read_route
from netarena_gym.emulator.review.service import ReviewedService
from netarena_gym.envs.buildout import findings
from netarena_gym.envs.buildout.taps import TappingBarrier

_LOCAL_TABLE = 255


def _addresses(netlink: Netlink) -> list[str]:
    """Return a node's addresses, and those of its local routes, since either can exist without the other."""
    local = (route for route in map(read_route, netlink.routes()) if route.table == _LOCAL_TABLE)
    return [*netlink.addresses(), *(route.prefix.removesuffix("/32") for route in local)]


class BuildoutService(ReviewedService):
    """The worker's object for build-out. It reports findings: failing flows, tapped traffic and nodes' addresses.

    Each finding travels as a number, which `watch()` assigns.
    """

    _barrier: TappingBarrier

    def __init__(self) -> None:
        super().__init__()
        self._barrier.close()
        self._barrier = TappingBarrier()
        self._taps_to_open: Mapping[str, str] | None = None
        self._owners: Sequence[str] = ()
        self._numbers: dict[str, int] = {}

    def watch(self, taps: Mapping[str, str], owners: Sequence[str], numbers: dict[str, int]) -> None:
        """Store which interfaces to tap and which nodes' addresses to read, for the next network that is loaded.

        Args:
            taps: The interfaces to capture packets on, each with its node.
            owners: The nodes whose addresses to read.
            numbers: The number by which to report each finding that is not a failing flow.
        """
        self._taps_to_open, self._owners, self._numbers = taps, owners, numbers

    def failing(self, changed: str | None = None) -> list[int]:
        """Probe the network, and return the numbers of the flows that fail and of the other findings."""
        namespaces = self._network.namespaces
        if self._taps_to_open is not None:
            self._barrier.tap({dev: namespaces[node] for dev, node in self._taps_to_open.items()}, self._packets)
            self._taps_to_open = None
        self._barrier.forget()
        flows = super().failing(changed)
        owned = {findings.owns(node, each) for node in self._owners for each in _addresses(namespaces[node].netlink)}
        found = self._barrier.found | owned
        return [*flows, *(self._numbers[finding] for finding in found if finding in self._numbers)]

    def probe_fully(self) -> list[int]:
        """Do as `failing()`, but send every flow in every packet style, in this probe and all later ones."""
        self._probe.tries_every_style = True
        return self.failing()
