"""Running the routers until they have converged.

The clock moves in ticks, and only while every daemon sleeps and no packet is under way. The network has converged when
no route, session, link-state database or message count has changed for longer than any dead interval,
and than any wait before BGP tries a neighbour again.
"""

import signal
import time
from collections.abc import Iterable, Iterator, Mapping

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator.delivery import DeliveryBarrier
from netarena_gym.envs.dynamic_routing.frr import answers, connections
from netarena_gym.envs.dynamic_routing.frr.clock import Clock
from netarena_gym.envs.dynamic_routing.frr.router import Router, RouterSnapshot
from netarena_gym.envs.dynamic_routing.frr.versions import MGMTD, MGMTD_DELAY_SECONDS
from netarena_gym.sandbox.daemon import Daemon

_SHORTEST_TICK, _LONGEST_TICK = 0.5, 10.0
_USUAL_DEAD_INTERVAL, _LONGEST_AWAITED = 40, 120
_LONGEST_BGP_BACK_OFF = 120  # After each refused OPEN, bgpd waits twice as long, also once the cause is fixed.
_SPARE_TICKS = 3  # A hello, an election and its result each take one.
_MAX_TICKS = 200
_SPINNING_NANOSECONDS = 3 * 10**9
_NANOSECONDS_TO_PASS_ON_AN_LSA = 100_000  # Three times what it takes, most of which goes on reading the clock.
_FIRST_SLEEP, _LONGEST_SLEEP = 0.0005, 0.008


class RouterGroup:
    """The FRR routers of one network, which are started, stepped on the virtual clock and stopped together.

    Args:
        routers: The routers, by name.
        clock: The virtual clock that their daemons read.
        barrier: Tells when the packets that the daemons have sent are delivered.

    Attributes:
        snapshots: Each router's state at the last tick.
        ended: The router and the name of each daemon that the agent has brought down.
        agent_is_running: Whether a daemon that crashes is the agent's damage, and not a failure of the emulator.
    """

    def __init__(self, routers: Mapping[str, Router], clock: Clock, barrier: DeliveryBarrier) -> None:
        self.routers = routers
        self.snapshots: dict[str, RouterSnapshot] = {}
        self.ended: list[tuple[str, str]] = []
        self.agent_is_running = False
        self._clock, self._barrier = clock, barrier
        self._cpu_allowed = {name: _cpu_allowance(router, len(routers)) for name, router in routers.items()}

    @property
    def tasks(self) -> int:
        """The number of processes and threads that the daemons use, which the kernel calls tasks."""
        return sum(daemon.tasks for daemon in self._daemons())

    def start(self) -> None:
        """Start every router's daemons, each after those whose sockets it needs, and connect to their terminals."""
        self._start(MGMTD)
        self._start("zebra")
        if managed := [router for router in self.routers.values() if MGMTD in router.daemons]:
            time.sleep(MGMTD_DELAY_SECONDS)
            for router in managed:
                router.ask(MGMTD, "")  # Woken, it is sure to run its timer before it is idle again.
            self.wait_until_idle()
            for router in managed:
                self._replies(router)
                router.hide_mgmtd_sockets()
        self._start("ospfd", "bgpd")

    def converge(self, awaits_back_off: bool = True) -> bool:
        """Advance the clock until the network has converged, and return whether it did within the limit of ticks.

        `awaits_back_off` can be turned off where no BGP neighbour has been refused, and one is down for its link alone.
        """
        tick, dead_interval = self._tick_and_dead_interval()
        start = last_change = self._clock.seconds
        opening: set[connections.Ends] = set()
        has_cut = False  # Only once, or a peer that never answers would keep the network from converging.
        while last_change - start < max(_MAX_TICKS, 4 * len(self.routers)) * tick:  # BGP takes a tick for each hop.
            if self._tick(tick):
                last_change = self._clock.seconds
            retrying = awaits_back_off and any(snapshot.retrying for snapshot in self.snapshots.values())
            longest_timer = max(dead_interval, _LONGEST_BGP_BACK_OFF if retrying else 0)
            spare_time = self._clock.seconds - last_change - longest_timer
            if 0 <= spare_time < tick and not has_cut:
                opening = self._opening_connections()
            if spare_time >= _SPARE_TICKS * tick:
                if self._all_was_delivered():
                    if has_cut or not self._cut_if_still_opening(opening):
                        return True
                    has_cut = True
                last_change = self._clock.seconds
        return False

    def configurations(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return these routers' running configurations, as `Router.configuration()` gives them.

        It asks the routers' daemons for them, and waits until the daemons are idle.
        """
        routers = [self.routers[name] for name in names]
        for router in routers:
            router.ask_for_configuration()
        self.wait_until_idle()
        return {router.name: router.configuration(self._replies(router)) for router in routers}

    def wait_until_idle(self) -> None:
        """Wait until every daemon sleeps and no packet is under way, and end any daemon that never sleeps.

        The threads are checked one by one, so all can look asleep though one has just woken another that was checked
        earlier. The daemons therefore count as idle only if they also used no CPU time during the check.

        A daemon that crashes or spins is recorded in `ended`, or raises `EmulatorError` if the agent is not the cause.
        """
        first = self._cpu_times()
        before, sleep = first, _FIRST_SLEEP
        while True:
            self._barrier.wait_on_every_cpu()
            asleep = all(daemon.is_asleep() for daemon in before)
            after = self._cpu_times()
            if asleep and after == before:
                return
            self._stop_spinning({daemon: after[daemon] - first[daemon] for daemon in after})
            if not asleep:
                self.check_exits()
                time.sleep(sleep)
                sleep = min(2 * sleep, _LONGEST_SLEEP)
            before = self._cpu_times()

    def check_exits(self) -> None:
        """Record each daemon that the agent has crashed, and raise `EmulatorError` for one that ended otherwise.

        The agent cannot send signals, so a daemon that was killed is never its doing.
        """
        for router in self.routers.values():
            for name, daemon in list(router.daemons.items()):
                if (status := daemon.exit_status()) is None:
                    continue
                if not self.agent_is_running or status == -signal.SIGKILL:
                    raise EmulatorError(f"{name} on {router.name} has ended with status {status}; call reset()")
                self._record_exit(router, name)

    def close(self) -> None:
        """Kill every daemon, and then close each router."""
        for daemon in self._daemons():  # All at once: each takes a while to go.
            daemon.kill()
        for router in self.routers.values():
            router.close()

    def _start(self, *names: str) -> None:
        """Start the daemons of these names on the routers that have them, and connect to them once they are idle."""
        wanted = [(router, name) for router in self.routers.values() for name in router.wanted if name in names]
        for router, name in wanted:
            router.start(name)
        self.wait_until_idle()
        for router, name in wanted:
            router.connect(name)

    def _tick(self, seconds: float) -> bool:
        """Advance the clock, let the daemons act, and return whether any router's snapshot has changed."""
        self._clock.advance(seconds)
        for router in self.routers.values():
            router.wake()
        for router in self.routers.values():
            router.await_answers()
        self.wait_until_idle()
        before = self.snapshots
        self.snapshots = {name: router.snapshot(self._replies(router)) for name, router in self.routers.items()}
        if self.snapshots == before:
            return False
        if speakers := list(self._daemons("bgpd")):
            connections.flush(speakers)
            self.wait_until_idle()
        return True

    def _tick_and_dead_interval(self) -> tuple[float, float]:
        """Ask the routers, and return the length of a tick and the longest OSPF dead interval to wait for, in seconds.

        The tick is short enough for the shortest dead interval that is now configured.
        """
        speakers = [router for router in self.routers.values() if "ospfd" in router.daemons]
        for router in speakers:
            router.ask("ospfd", answers.OSPF_INTERFACES)
        self.wait_until_idle()
        replies = [own[0] for router in speakers for own in self._replies(router).values()]
        dead = {_USUAL_DEAD_INTERVAL}.union(*map(answers.dead_intervals, replies))
        tick = max(_SHORTEST_TICK, min(_LONGEST_TICK, min(dead) // 2))
        return tick, min(max(dead), _LONGEST_AWAITED)

    def _replies(self, router: Router) -> dict[str, list[str]]:
        """Return the answers of a router's daemons that still run. One that is silent is ended, as if it spun."""
        replies = router.collect(self.wait_until_idle)
        for name in [name for name in router.daemons if replies.get(name) == []]:
            self._stop(router, name, "does not answer")
        return {name: replies[name] for name in router.daemons if name in replies}

    def _all_was_delivered(self) -> bool:
        """Retry or cut each BGP connection that holds undelivered data, and return whether there was none.

        The kernel gets one more try to send the data, and the connection is cut if that fails too.
        """
        speakers = list(self._daemons("bgpd"))
        if not (waiting := connections.undelivered(speakers)):
            return True
        while waiting:
            time.sleep(_LONGEST_SLEEP)
            connections.flush(speakers)
            self.wait_until_idle()
            tries = connections.undelivered(speakers)
            # The count rises before the packet leaves, so only a second rise shows that a try has failed.
            connections.cut(speakers, {ends for ends in waiting if tries.get(ends, 0) >= waiting[ends] + 2})
            self.wait_until_idle()
            waiting = {ends: waiting[ends] for ends in connections.undelivered(speakers) if ends in waiting}
        return False

    def _opening_connections(self) -> set[connections.Ends]:
        """Return the BGP connections on which no session has been established yet."""
        opening: set[connections.Ends] = set()
        for name, snapshot in self.snapshots.items():
            if snapshot.retrying and (speaker := self.routers[name].daemons.get("bgpd")):
                peers = {each.address for each in snapshot.sessions if each.daemon == "bgpd"}
                opening |= connections.opening(speaker, peers)
        return opening

    def _cut_if_still_opening(self, opening: set[connections.Ends]) -> bool:
        """Cut those of these BGP connections that are still `opening`, and return whether there was one.

        When both ends connect at once, bgpd can be left in the state OpenSent, which only a hold timer would end.
        """
        if not opening or not (stalled := opening & self._opening_connections()):
            return False
        connections.cut(self._daemons("bgpd"), stalled)
        self.wait_until_idle()
        return True

    def _cpu_times(self) -> dict[Daemon, int]:
        """Return the CPU time that each daemon has used, in nanoseconds."""
        return {daemon: daemon.cpu_nanoseconds() for daemon in self._daemons()}

    def _stop_spinning(self, used: Mapping[Daemon, int]) -> None:
        """End daemons that have `used` too much CPU time, or raise `EmulatorError` if the agent is not the cause."""
        for router in self.routers.values():
            allowed = self._cpu_allowed[router.name]
            for name in [name for name, daemon in router.daemons.items() if used[daemon] > allowed]:
                self._stop(router, name, "never comes to rest")

    def _stop(self, router: Router, name: str, problem: str) -> None:
        """End a daemon that the agent has put out of order, or raise `EmulatorError` if the agent is not the cause."""
        if not self.agent_is_running:
            raise EmulatorError(f"{name} on {router.name} {problem}; call reset()")
        self._record_exit(router, name)

    def _record_exit(self, router: Router, name: str) -> None:
        """Close one of a router's daemons, and record it as brought down by the agent."""
        router.daemons.pop(name).close()
        self.ended.append((router.name, name))

    def _daemons(self, only: str | None = None) -> Iterator[Daemon]:
        """Yield the daemons of all routers, or those with the name `only`."""
        for router in self.routers.values():
            yield from (daemon for name, daemon in router.daemons.items() if only in (None, name))


def _cpu_allowance(router: Router, routers: int) -> int:
    """Return the nanoseconds of CPU time after which a daemon that has not come to rest counts as spinning.

    A router with many links is allowed more. It may hear every router's LSA on each link, and go through all its
    neighbours for each copy.
    """
    return max(_SPINNING_NANOSECONDS, routers * router.interfaces**2 * _NANOSECONDS_TO_PASS_ON_AN_LSA)
