"""Waiting, without sleeping, until every packet that was sent has gone as far as it ever will.

A veth hands packets on through the sending CPU's queue of received packets (its backlog), normally before `send()`
returns. On a busy machine the kernel may put the rest of that queue off. So the sender stays on one CPU, and sends
markers after its packets: one-byte datagrams to itself, which arrive only when all before them has.
"""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator

from netarena_gym.sandbox import linux

_PROMPT_MARKERS = 3
_BACKLOG_COLUMN = 11
_CLOSED_PORT = 9
_CLOG_WAIT_SECONDS, _MAX_CLOG_WAITS = 0.01, 400  # ARP gives up after three seconds.


@contextlib.contextmanager
def on_one_cpu(cpu: int | None = None) -> Iterator[None]:
    """Pin this thread to one CPU, by default the one that it is on, for the length of a `with` block."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {linux.current_cpu() if cpu is None else cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class DeliveryBarrier:
    """A loopback socket whose markers queue behind the probe's packets, and so tell when those are delivered.

    Make it in a namespace that no agent can configure, and use it under `on_one_cpu()`.
    """

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.connect(self._socket.getsockname())
        self._socket.setblocking(False)
        self._canary = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._canary.connect(("127.0.0.1", _CLOSED_PORT))

    def is_icmp_clogged(self) -> bool:
        """Return whether the kernel can send no ICMP from this CPU, by asking it for one error.

        All namespaces share one ICMP socket for each CPU. Some sixty replies that wait for ARP in vain fill its buffer,
        and until they are dropped no node answers a ping.
        """
        self._canary.send(b".")
        self.wait()
        return not self._canary.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)

    def unclog_icmp(self, flush: Callable[[], object]) -> None:
        """Call `flush`, which drops one network's waiting replies, and wait for any other network's to be dropped."""
        for _ in range(_MAX_CLOG_WAITS):
            flush()
            if not self.is_icmp_clogged():
                return
            time.sleep(_CLOG_WAIT_SECONDS)

    def wait(self) -> None:
        """Wait until this CPU's backlog is empty, which it is once several markers in a row come back at once."""
        prompt = 0
        while prompt < _PROMPT_MARKERS:
            self._socket.send(b".")
            prompt = prompt + 1 if self._read_markers() == 1 else 0
            if not prompt:
                os.sched_yield()

    def wait_on_every_cpu(self) -> None:
        """Wait until every CPU's backlog is empty, for packets that other processes have sent."""
        with open("/proc/net/softnet_stat") as statistics:
            queues = [line.split()[_BACKLOG_COLUMN : _BACKLOG_COLUMN + 2] for line in statistics]
        for cpu in {int(cpu, 16) for backlog, cpu in queues if int(backlog, 16)} & os.sched_getaffinity(0):
            with on_one_cpu(cpu):
                self.wait()

    def close(self) -> None:
        self._socket.close()
        self._canary.close()

    def _read_markers(self) -> int:
        """Read every marker that has come back, and return how many there were."""
        markers = 0
        with contextlib.suppress(BlockingIOError):
            while self._socket.recv(1):
                markers += 1
        return markers
