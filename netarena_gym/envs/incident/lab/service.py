"""The worker's side of an `IncidentLab`."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from netarena_gym.emulator.changes import Change, Subject
from netarena_gym.emulator.probe import room_in_the_arp_table
from netarena_gym.emulator.review import refusals, snapshot
from netarena_gym.emulator.watch import ChangeWatch
from netarena_gym.envs.dynamic_routing.frr.service import FrrService
from netarena_gym.envs.incident.lab import mirror
from netarena_gym.envs.incident.lab.classes import MAX_ATTEMPTS, AttemptClasses
from netarena_gym.envs.incident.lab.files import FileWrites, read_text, settings_in
from netarena_gym.envs.incident.lab.name_servers import problem_in
from netarena_gym.envs.incident.lab.settings import SettingsHistory
from netarena_gym.envs.incident.lab.site import DNSMASQ_FILE, RESOLVER_FILES, LiveSite
from netarena_gym.envs.incident.lab.tools import ENVIRONMENT
from netarena_gym.envs.incident.lab.twin import Twin
from netarena_gym.envs.incident.lab.waste import WasteCount, WriteEffect
from netarena_gym.envs.incident.lab.watch import IncidentWatch, vet
from netarena_gym.envs.incident.lab.wire import Dial, Query
from netarena_gym.sandbox.monitor import RefusedError

_NO_SETTING = {Subject.CACHE, Subject.ROUTING_DAEMON}
_RESTARTS = {"restart", "reload", "start", "force-reload", "reload-or-restart", "try-restart"}


class IncidentService(FrrService):
    """A lab service whose nodes offer services and names, and whose state is measured in a twin."""

    watch_type = IncidentWatch
    environment = ENVIRONMENT
    _watch: IncidentWatch
    _site: LiveSite
    _twin: Twin
    _has_traffic: bool
    """Whether the site's users have been at work since the last change."""

    def load(self, **plan: Any) -> Any:
        """Build the site and its twin in place of the last ones, and return the converged state."""
        self._routers.close()
        self._routers.routers = {}
        if self._loaded:
            self._site.close()
            self._twin.close()
        return super().load(**plan)

    def set_traffic(self, dials: Sequence[Any], queries: Sequence[Any]) -> None:
        """Say what the site's users do in one round of their traffic."""
        self._site.dials, self._site.queries = [Dial(*each) for each in dials], [Query(*each) for each in queries]

    def run(self, node: str, script: str, seconds: float, allowance: int, look_only: bool) -> dict[str, Any]:
        """Run a script on a node, and report a state after each change, also one to its resolver's files."""
        self._site.listen_to_log(node)
        if not self._has_traffic:  # Only now, so that a reset is quick and an unplayed site holds no ARP entries.
            self._site.run_traffic()
            self._has_traffic = True
        self._waste = WasteCount()
        self._shell.daemon_tasks = self._routers.tasks + 2 * len(self._site.dns)
        reply = super().run(node, script, seconds, allowance, look_only)
        self._site.servers.hang_up()
        self._site.collect_logs()
        with self._etc() as folder:
            files = {name: settings_in(read_text(folder, name)) for name in RESOLVER_FILES}
            needless = self._file_writes.count_needless(node, folder)
        if not look_only and files != self._site.files[node]:
            self._site.files[node] = files
            reply["states"].append(self._state_after_files(node))
        return reply | {"wasted": self._waste.total + len(self._watch.fruitless) + needless}

    def changed_groups(self) -> list[tuple[str, str]]:
        """Return each group of the kernel's settings that differs from the start, with its node."""
        return self._settings.changed_groups()

    def drill(self, links: Sequence[Sequence[Sequence[str]]]) -> list[Any]:
        """Fail each link in turn, given the node and interface at both its ends, and return what is measured then."""
        measurements = []
        for ends in links:
            with self._failed(ends), room_in_the_arp_table(self._home.netlink):
                self._network.forget_paths()
                self._routers.converge(awaits_back_off=False)
                self._twin.copy_routes([*self._routers.routers])
                measurements.append(self._twin.measure(is_drill=True))
        return measurements

    def failing(self, changed: str | None = None) -> Any:
        """Let the network converge, and return its state with the sessions that are up."""
        state = super().failing(changed if changed in self._routers.routers else None)
        if self._site.name_servers.daemons:  # They read a new configuration, and stop waiting for lost answers.
            self._site.name_servers.stop()
            self._site.name_servers.start()
        self._has_traffic = False
        sessions = ((name, each) for name, own in self._routers.snapshots.items() for each in own.sessions)
        return state | {"sessions": [(each.daemon, name, each.address) for name, each in sessions]}

    def _build(self, *_: Any, **plan: Any) -> None:
        """Build the live network with its services, and the twin."""
        self._build_network(plan["nodes"], plan["segments"])
        self._spares.wanted = 0  # Each would serve only one of three networks.
        self._shell.reset(plan["files"], plan["own_files"], plan["writable"])
        for namespace in self._network.namespaces.values():
            mirror.await_addresses(namespace.netlink)
        self._site = LiveSite(self._network, plan, self._barrier)
        self._twin = Twin(self._network, plan, self._site.dns, self._site.files, self._barrier)
        self._settings, self._classes = SettingsHistory(self._network, plan), AttemptClasses(plan)
        self._file_history = {node: [self._files_in_effect(node)] for node in plan["nodes"]}
        self._file_writes = FileWrites(plan["own_files"])
        self._changed: tuple[str, bool] | None = None
        self._is_judgeable = True

    def _prepare(self, node: str, watch: ChangeWatch) -> None:
        """Have the site's services answer while a command runs, and have two of its tools act on the site."""
        super()._prepare(node, watch)
        assert isinstance(watch, IncidentWatch)
        watch.servers[self._site.servers.events.fileno()] = self._site.servers.serve
        watch.on_start, watch.on_capture = functools.partial(self._on_start, node), self._site.run_traffic

    def _on_start(self, node: str, program: str, arguments: list[str]) -> None:
        """Bring the logs up to date for `journalctl`, and restart dnsmasq for `systemctl`."""
        if program == "journalctl":
            self._site.collect_logs()
        if program not in ("systemctl", "service") or not _RESTARTS.intersection(arguments):
            return
        if node not in self._site.dns or not {"dnsmasq", "dnsmasq.service"}.intersection(arguments):
            raise RefusedError("only dnsmasq can be restarted, on a node that runs it")
        self._watch.before_changing_otherwise()
        with self._etc() as folder:
            configuration = read_text(folder, DNSMASQ_FILE)
        if problem := problem_in(configuration):
            raise RefusedError(f"dnsmasq keeps its old configuration: {problem}")
        self._site.dns[node] = configuration
        self._twin.name_servers.stop(node)
        self._states.append(self._state_after_files(node))

    def _vet(self, node: str, change: Change) -> None:
        """Take a node's first snapshot, and raise `RefusedError` for a change that could not be judged."""
        history = self._settings.of(node)
        if change.subject not in _NO_SETTING:
            vet(change)
            refusals.limit_firewall(change, *map(snapshot.firewall_size, (history[0], history[-1])))

    def _grade(self, node: str, subjects: set[Subject]) -> Any:
        """Return the state after a change to a node, with what is now known of that node's settings."""
        effect = self._settings.note_change(node)
        if not subjects <= _NO_SETTING:
            self._waste.note(effect, self._watch.writer if subjects == {Subject.FIREWALL} else None)
        self._network.await_links(node)
        further = self._try_further_attempts(node)
        self._changed = node, Subject.FIREWALL in subjects
        return self.failing(node) | further | {"node": node, "reading": self._settings.reading(node)}

    def _try_further_attempts(self, node: str) -> dict[str, Any]:
        """Add the attempts that a node's last change calls for, and send them while the twin is still as it was."""
        known = set(self._twin.sender.attempts)
        wanted = self._classes.affected(node, *self._settings.of(node)[-2:])
        further = [*dict.fromkeys(each for each in itertools.islice(wanted, MAX_ATTEMPTS) if each not in known)]
        if len(known) + len(further) > MAX_ATTEMPTS // 2:
            self._is_judgeable, further = False, []
        return (
            {"further": further, "before": self._twin.try_on_each_path(self._twin.sender.add(further))}
            if further
            else {}
        )

    def _state_after_files(self, node: str) -> Any:
        """Return the state after a change to a node's resolver or name server."""
        files, history = self._files_in_effect(node), self._file_history[node]
        if files != history[-1] and files in history:
            self._waste.note(WriteEffect.UNDOES)
        history.append(files)
        return self.failing() | {"node": node, "files": files}

    def _files_in_effect(self, node: str) -> dict[str, list[str]]:
        """Return the settings of a node's resolver, and those with which its name server runs."""
        running = {DNSMASQ_FILE: settings_in(self._site.dns[node])} if node in self._site.dns else {}
        return self._site.files[node] | running

    def _traffic(self, changed: str | None) -> Any:
        """Bring the twin up to date and measure it. Returns None if the live network cannot be copied."""
        last, self._changed = self._changed, None
        try:
            if last:
                self._twin.copy(*last)
            self._twin.copy_routes([*self._routers.routers])
        except OSError:
            if not self._routers.agent_is_running:
                raise
            self._is_judgeable = False
        if not self._is_judgeable:
            return None
        with room_in_the_arp_table(self._home.netlink):
            return self._twin.measure()._replace(feeds=self._site.try_feeds())

    @contextlib.contextmanager
    def _failed(self, ends: Sequence[Sequence[str]]) -> Iterator[None]:
        """Have the routing daemons take a link for dead, and the twin lose all that is sent on it."""
        live = [
            (self._network.namespaces[node].netlink, self._network.namespaces[node].index_of(dev)) for node, dev in ends
        ]
        for is_failed in (True, False):
            for node, index in live:
                node.set_dormant(index, is_failed)
            self._twin.cut(ends, is_failed)
            self._routers.wait_until_idle()
            if is_failed:
                yield

    @contextlib.contextmanager
    def _etc(self) -> Iterator[int]:
        """Open the `/etc` of the node that the command runs on."""
        folder = self._shell.open_etc()
        try:
            yield folder
        finally:
            os.close(folder)
