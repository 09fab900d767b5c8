"""Running the routers until they have converged.

The clock moves in ticks, and only while every daemon sleeps and no packet is under way. The network has converged when
no route, session, link-state database or message count has changed for longer than any dead interval,
and than any wait before BGP tries a neighbour again.
"""

import signal
import time
from collections.abc import Iterator, Mapping

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator.delivery import DeliveryBarrier
from netarena_gym.envs.dynamic_routing.frr import connections
from netarena_gym.envs.dynamic_routing.frr.clock import Clock
from netarena_gym.envs.dynamic_routing.frr.router import Picture, Router
from netarena_gym.sandbox.daemon import Daemon

_SHORTEST_TICK, _LONGEST_TICK = 0.5, 10.0
_USUAL_DEAD_INTERVAL, _LONGEST_AWAITED = 40, 120
_LONGEST_BGP_BACK_OFF = 120  # After each refused OPEN, bgpd waits twice as long, also once the cause is mended.
_SPARE_TICKS = 3  # A hello, an election and its result each take one.
_MAX_RESTLESS_TICKS = 200
_SPINNING_NANOSECONDS = 3 * 10**9
_FIRST_NAP, _LONGEST_NAP = 0.0005, 0.008


class Routers:
    def __init__(self, routers: Mapping[str, Router], clock: Clock, barrier: DeliveryBarrier) -> None:
        self.routers = routers
        self.pictures: dict[str, Picture] = {}
        self.ended: list[tuple[str, str]] = []
        """The router and the name of each daemon that the agent has brought down."""
        self.in_agents_hands = False
        self._clock, self._barrier = clock, barrier

    @property
    def tasks(self) -> int:
        return sum(daemon.tasks for daemon in self._daemons())

    def start(self) -> None:
        for first in (True, False):  # The others need zebra's socket.
            for router in self.routers.values():
                for daemon in router.wanted:
                    if (daemon == "zebra") == first:
                        router.start(daemon)
            self.rest()
        for router in self.routers.values():
            router.connect()

    def converge(self) -> bool:
        """Whether they do."""
        tick, dead_interval = self._pace()
        start = last_change = self._clock.seconds
        while last_change - start < _MAX_RESTLESS_TICKS * tick:
            if self._tick(tick):
                last_change = self._clock.seconds
            retrying = any(picture.retrying for picture in self.pictures.values())
            calm = max(dead_interval, _LONGEST_BGP_BACK_OFF * retrying) + _SPARE_TICKS * tick
            if self._clock.seconds - last_change >= calm:
                if self._all_was_delivered():
                    return True
                last_change = self._clock.seconds
        return False

    def rest(self) -> None:
        """Wait until nothing will happen unless the clock moves.

        A thread that is seen asleep may be woken by one that falls asleep before it is looked at. So the daemons' CPU
        times must be the same before and after.
        """
        first = self._cpu_times()
        before, nap = first, _FIRST_NAP
        while True:
            self._barrier.wait_on_every_cpu()
            asleep = all(daemon.is_asleep() for daemon in before)
            after = self._cpu_times()
            if asleep and after == before:
                return
            for daemon, used in after.items():
                if used - first[daemon] > _SPINNING_NANOSECONDS:
                    self._stop_spinning(daemon)
            if not asleep:
                self.note_the_ended()
                time.sleep(nap)
                nap = min(2 * nap, _LONGEST_NAP)
            before = self._cpu_times()

    def note_the_ended(self) -> None:
        """Unless the agent can be the cause, a daemon's end is our failure. It cannot send signals."""
        for router in self.routers.values():
            for name, daemon in list(router.daemons.items()):
                if (status := daemon.exit_status()) is None:
                    continue
                if not self.in_agents_hands or status == -signal.SIGKILL:
                    raise EmulatorError(f"{name} on {router.name} has ended with status {status}; call reset()")
                self._bury(router, name)

    def close(self) -> None:
        for daemon in self._daemons():  # All at once: each takes a while to go.
            daemon.kill()
        for router in self.routers.values():
            router.close()

    def _tick(self, seconds: float) -> bool:
        """Returns whether anything has changed."""
        self._clock.advance(seconds)
        for router in self.routers.values():
            router.wake()
        for router in self.routers.values():
            router.await_answers()
        self.rest()
        before = self.pictures
        self.pictures = {name: router.report() for name, router in self.routers.items()}
        if self.pictures == before:
            return False
        if speakers := list(self._daemons("bgpd")):
            connections.hurry(speakers)
            self.rest()
        return True

    def _pace(self) -> tuple[float, float]:
        """The tick that suits the shortest dead interval now configured, and the longest one."""
        speakers = [router for router in self.routers.values() if "ospfd" in router.daemons]
        for router in speakers:
            router.ask("ospfd", "show ip ospf interface json")
        self.rest()
        answers = [answer for router in speakers for answer in router.answers("ospfd")]
        interfaces = [interface for answer in answers for interface in answer.get("interfaces", {}).values()]
        dead = {_USUAL_DEAD_INTERVAL, *(each["timerDeadSecs"] for each in interfaces if "timerDeadSecs" in each)}
        tick = max(_SHORTEST_TICK, min(_LONGEST_TICK, min(dead) // 2))
        return tick, min(max(dead), _LONGEST_AWAITED)

    def _all_was_delivered(self) -> bool:
        """If not, each connection gets one more try by the kernel, and is cut if that fails too."""
        speakers = list(self._daemons("bgpd"))
        if not (waiting := connections.undelivered(speakers)):
            return True
        while waiting:
            time.sleep(_LONGEST_NAP)
            connections.hurry(speakers)
            self.rest()
            tries = connections.undelivered(speakers)
            # The count rises before the packet leaves, so only a second rise shows that a try has failed.
            connections.cut(speakers, {ends for ends in waiting if tries.get(ends, 0) >= waiting[ends] + 2})
            self.rest()
            waiting = {ends: waiting[ends] for ends in connections.undelivered(speakers) if ends in waiting}
        return False

    def _cpu_times(self) -> dict[Daemon, int]:
        return {daemon: daemon.cpu_nanoseconds() for daemon in self._daemons()}

    def _stop_spinning(self, spinning: Daemon) -> None:
        for router in self.routers.values():
            for name in [name for name, daemon in router.daemons.items() if daemon is spinning]:
                if not self.in_agents_hands:
                    raise EmulatorError(f"{name} on {router.name} never comes to rest; call reset()")
                self._bury(router, name)

    def _bury(self, router: Router, name: str) -> None:
        router.daemons.pop(name).close()
        self.ended.append((router.name, name))

    def _daemons(self, only: str | None = None) -> Iterator[Daemon]:
        for router in self.routers.values():
            yield from (daemon for name, daemon in router.daemons.items() if only in (None, name))
