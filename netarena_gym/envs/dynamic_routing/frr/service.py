"""The worker's side of an `FrrLab`."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator.netlink import read_route
from netarena_gym.emulator.probe import room_in_the_arp_table
from netarena_gym.emulator.service import LabService
from netarena_gym.envs.dynamic_routing.frr.clock import Clock
from netarena_gym.envs.dynamic_routing.frr.convergence import RouterGroup
from netarena_gym.envs.dynamic_routing.frr.router import Router
from netarena_gym.envs.dynamic_routing.frr.watch import RouterWatch, VtyshWatch
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.root import HOMES

_MAX_DAEMON_TASKS = 2048
"""The most processes and threads that the daemons may have in all."""
_MAIN_TABLE = 254
_PROTOCOLS = {186: "bgp", 188: "ospf"}


class FrrService(LabService):
    """A lab service that also runs FRR on the routers, and lets the network converge before every probe."""

    limits = dataclasses.replace(LabService.limits, daemon_tasks=_MAX_DAEMON_TASKS)
    watch_type: ClassVar[type[VtyshWatch]] = RouterWatch
    _watch: VtyshWatch

    def __init__(self) -> None:
        # Mounted before the jail is made, so that the jail inherits the mount.
        linux.mount("tmpfs", HOMES, "tmpfs", linux.MS_INERT, "size=32m,nr_inodes=8192,mode=755")
        super().__init__()
        self._clock = Clock()
        self._ends_reported = 0
        self._routers = RouterGroup({}, self._clock, self._barrier)

    def load(self, **plan: Any) -> Any:
        """Build the network, start FRR with the configurations in `daemons`, and return the converged state."""
        configurations: Mapping[str, Mapping[str, str]] = plan.pop("daemons")
        self._routers.close()
        self._clock.restart()
        self._build(**plan)
        namespaces = self._network.namespaces
        routers = {name: Router(name, namespaces[name], texts, self._clock) for name, texts in configurations.items()}
        self._routers = RouterGroup(routers, self._clock, self._barrier)
        self._routers.start()
        state = self.failing()
        if not state["converged"]:
            raise EmulatorError("this task's routers do not converge")
        self._shell.daemon_tasks = self._routers.tasks
        return state

    def failing(self, changed: str | None = None) -> Any:
        """Let the network converge, and return its failing flows, routes, lost sessions and ended daemons.

        With them come the configuration of the router that has `changed`, or of all, and the lines written to it.
        """
        before = self._routers.snapshots
        # Carriers and ARP retries go by the real clock, so neither may be pending while ours runs.
        self._routers.wait_until_idle()
        if changed:
            self._network.await_links(changed)
        self._network.forget_paths()
        with room_in_the_arp_table(self._home.netlink):
            converged = self._routers.converge()
        snapshots = self._routers.snapshots
        configurations = self._routers.configurations([changed] if changed else snapshots)
        self._ends_reported = len(self._routers.ended)
        return {
            "converged": converged,
            "flows": self._traffic(changed),
            "routes": {name: _learnt(snapshot.routes) for name, snapshot in snapshots.items()},
            "lost_sessions": [
                (name, session.address)
                for name, snapshot in before.items()
                for session in snapshot.sessions - snapshots[name].sessions
            ],
            "ended": list(self._routers.ended),
            "configurations": configurations,
            "writes": self._watch.take_writes() if changed else [],
        }

    def _traffic(self, changed: str | None) -> Any:
        """Probe the converged network, and return the numbers of the flows that fail."""
        return super().failing()

    def run(self, node: str, script: str, seconds: float, allowance: int, look_only: bool) -> dict[str, Any]:
        """Run the agent's command, and report one more state if a daemon has crashed since the last."""
        # The clock stands still between commands, so a daemon that ended then was ended from outside.
        self._routers.agent_is_running = False
        self._routers.check_exits()
        self._routers.agent_is_running = True
        reply = super().run(node, script, seconds, allowance, look_only)
        self._routers.wait_until_idle()
        if len(self._routers.ended) > self._ends_reported:
            reply["states"].append(self.failing())
        return reply


def _learnt(routes: list[bytes]) -> list[tuple[str, str, list[str]]]:
    """Return the prefix, protocol and gateways of each route in the main table. A connected one has only a prefix."""
    main = (route for route in map(read_route, routes) if route.table == _MAIN_TABLE)
    return [(route.prefix, _PROTOCOLS.get(route.protocol, ""), route.gateways) for route in main]
