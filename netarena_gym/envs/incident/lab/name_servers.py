"""Running dnsmasq on the nodes that serve names."""

import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from netarena_gym.emulator.delivery import DeliveryBarrier
from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.emulator.service import CAPABILITIES
from netarena_gym.envs.incident.lab.wire import DNSMASQ_PROGRAM
from netarena_gym.sandbox.daemon import Daemon
from netarena_gym.sandbox.root import HOMES
from netarena_gym.sandbox.toolbox import BASE_FILES

FIRST_CLIENT_PORT = 38_000
"""Where the grader's source ports for queries begin. dnsmasq picks its own at random, so it is kept below them."""

# With no cache and with its forwarders in order, an answer depends on the configuration alone.
_OPTIONS = (
    "--no-daemon",
    "--user=root",
    "--group=root",
    "--cache-size=0",
    "--strict-order",
    "--no-resolv",
    "--no-hosts",
    f"--min-port={FIRST_CLIENT_PORT - 1000}",
    f"--max-port={FIRST_CLIENT_PORT - 1}",
)
_LOGGING = ("--log-queries", "--log-facility=/run/log/dnsmasq.log")
_DIRECTIVES = frozenset(
    [
        "address",
        "bogus-priv",
        "cname",
        "domain",
        "domain-needed",
        "edns-packet-max",
        "except-interface",
        "expand-hosts",
        "host-record",
        "interface",
        "listen-address",
        "local",
        "local-service",
        "local-ttl",
        "log-queries",
        "mx-host",
        "no-hosts",
        "no-resolv",
        "rebind-domain-ok",
        "server",
        "srv-host",
        "stop-dns-rebind",
        "strict-order",
        "txt-record",
    ]
)
_SLEEP_SECONDS = 0.0002


def problem_in(configuration: str) -> str:
    """Return why dnsmasq cannot be started with a configuration, or "" if it can."""
    for number, line in enumerate(configuration.split("\n"), start=1):
        directive = line.partition("=")[0].strip()
        if directive and not directive.startswith("#") and directive not in _DIRECTIVES:
            return f"line {number} of /etc/dnsmasq.conf has `{directive[:40]}`, which is unknown or not supported here"
    test = [DNSMASQ_PROGRAM, "--test", "--conf-file=-"]
    result = subprocess.run(test, input=configuration, capture_output=True, text=True, errors="replace")
    return " ".join(result.stderr.split()).replace(" of stdin", " of /etc/dnsmasq.conf") if result.returncode else ""


class NameServers:
    """The dnsmasq daemons of one network. Each is started when it is first needed.

    Args:
        namespaces: each node's network namespace.
        configurations: the configuration of each node that serves names. Call `stop()` after changing one.
        barrier: tells when the packets that the daemons have sent are delivered.
        is_live: whether this is the agent's network, whose daemons keep a log.
    """

    def __init__(
        self,
        namespaces: Mapping[str, NetworkNamespace],
        configurations: Mapping[str, str],
        barrier: DeliveryBarrier,
        is_live: bool,
    ) -> None:
        self.daemons: dict[str, Daemon] = {}
        self._namespaces, self._configurations, self._barrier = namespaces, configurations, barrier
        self._options = (*_OPTIONS, *(_LOGGING if is_live else ()))
        self._homes = {node: node if is_live else f"{node}.twin" for node in configurations}
        for home in self._homes.values():
            for folder in ("etc", "run/log"):
                os.makedirs(f"{HOMES}/{home}/{folder}", exist_ok=True)
            for path, text in BASE_FILES.items():
                Path(f"{HOMES}/{home}{path}").write_text(text)

    def start(self) -> None:
        """Start each daemon that is not running, and wait until it listens."""
        for node in (node for node in self._homes if node not in self.daemons):
            Path(f"{HOMES}/{self._homes[node]}/etc/dnsmasq.conf").write_text(self._configurations[node])
            self.daemons[node] = Daemon(
                [DNSMASQ_PROGRAM, *self._options, "--conf-file=/etc/dnsmasq.conf"],
                node=self._homes[node],
                network=self._namespaces[node].descriptor,
                capabilities=CAPABILITIES,
                environment={"TZ": "UTC0"},
                read_only={},
            )
        self.wait_until_idle()

    def stop(self, *nodes: str) -> None:
        """End the daemons of these nodes, or of all."""
        for node in self.daemons.keys() & (nodes or self.daemons):
            self.daemons.pop(node).close()

    def wait_until_idle(self) -> None:
        """Wait until every daemon sleeps, and has used no CPU time since the last packets were delivered."""
        while True:
            running = [daemon for daemon in self.daemons.values() if daemon.exit_status() is None]
            before = [daemon.cpu_nanoseconds() for daemon in running]
            self._barrier.wait_on_every_cpu()
            if not all(daemon.is_asleep() for daemon in running):
                time.sleep(_SLEEP_SECONDS)
            elif before == [daemon.cpu_nanoseconds() for daemon in running]:
                return

    def close(self) -> None:
        """End the daemons, and delete their folders."""
        self.stop()
        for home in self._homes.values():
            shutil.rmtree(f"{HOMES}/{home}", ignore_errors=True)
