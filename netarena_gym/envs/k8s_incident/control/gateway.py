"""The gateway of an incident: it lets workloads be written, has each write graded, and serves `exec` and `logs`."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus
from urllib.parse import parse_qs

from netarena_gym.core.world import Budget
from netarena_gym.envs.k8s.cluster.admission import MAX_OBJECT_BYTES
from netarena_gym.envs.k8s.cluster.api import JSON, HttpResponse
from netarena_gym.envs.k8s.cluster.gateway import ApiCall, Gateway
from netarena_gym.envs.k8s.cluster.listener import HttpRequest, refusal
from netarena_gym.envs.k8s.cluster.resources import CREATED
from netarena_gym.envs.k8s_incident.backends import DataPlane, ExecRequest, ExecResult, ScriptRecord
from netarena_gym.envs.k8s_incident.control import status, streams
from netarena_gym.envs.k8s_incident.control.admission import IncidentAdmission
from netarena_gym.envs.k8s_incident.control.controllers import Controllers
from netarena_gym.envs.k8s_incident.control.ledger import PODS, WORKSTATION, Ledger, ScriptUsage
from netarena_gym.envs.k8s_incident.control.tenant import SORTS, IncidentTenant
from netarena_gym.envs.k8s_incident.model.objects import CONTAINER, Cluster
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot, Pod
from netarena_gym.envs.k8s_incident.task import ClusterSite

_POD_PART = re.compile(r"/api/v1/namespaces/([\w.-]+)/pods/([\w.-]+)/(exec|log)/?", re.ASCII)
_MAX_WRITES_OF_A_SCRIPT = 64
_RESTART_TIME = re.compile(rb'(?<="kubectl.kubernetes.io/restartedAt": ")[\w:+-]+(?=")')


class IncidentGateway(Gateway):
    """A gateway whose cluster has running Pods. Its tenant's namespaces must be known before it is made."""

    def __init__(
        self, tenant: IncidentTenant, site: ClusterSite, start: Cluster, data_plane: DataPlane, ledger: Ledger
    ) -> None:
        super().__init__(tenant)
        self.controllers = Controllers(tenant, data_plane)
        self._site, self._data_plane, self._ledger = site, data_plane, ledger
        self._admission = IncidentAdmission(start)
        self._restart_times: set[bytes] = set()

    def begin_script(self, budget: Budget, on_change: Callable[[ClusterSnapshot], None]) -> ScriptRecord:
        """Start the record of a script, which is filled as its requests come."""
        self._budget, self._on_change, self._record = budget, on_change, ScriptRecord()
        self._writes = self._entries = 0
        self._ledger.clear()
        return self._record

    def answer(self, request: HttpRequest) -> HttpResponse:
        """Serve a Pod's log, its `exec` or a watch, or else pass the request on."""
        path, _, query = request.target.partition("?")
        parameters = parse_qs(query, keep_blank_values=True)
        if "watch" in parameters and request.method == "GET":
            return HttpResponse(HTTPStatus.OK, b"", take_over=streams.hold_watch)
        if not (match := _POD_PART.fullmatch(path)):
            return super().answer(request)
        namespace, name, part = match.groups()
        if not (pod := self._pod(f"{namespace}/{name}")):
            return refusal(HTTPStatus.NOT_FOUND, f'pods "{name}" not found')
        if pod.problem:
            return refusal(HTTPStatus.BAD_REQUEST, f'container "{CONTAINER}" in pod "{name}" is waiting to start')
        return self._log(pod, parameters) if part == "log" else self._enter(pod, request, parameters)

    def _pod(self, key: str) -> Pod | None:
        """Return the Pod with this key, if there is one."""
        return next((pod for pod in self.controllers.snapshot.pods if pod.key == key), None)

    def _log(self, pod: Pod, parameters: dict[str, list[str]]) -> HttpResponse:
        """Return a Pod's log, or as many of its last lines as were asked for."""
        if parameters.get("previous") == ["true"]:
            return refusal(HTTPStatus.BAD_REQUEST, f'previous terminated container "{CONTAINER}" not found')
        lines, tail = self._data_plane.logs(pod), parameters.get("tailLines", [""])[0][:6]
        shown = lines[max(0, len(lines) - int(tail)) :] if tail.isdecimal() else lines
        return HttpResponse(HTTPStatus.OK, "".join(f"{line}\n" for line in shown).encode(), "text/plain")

    def _enter(self, pod: Pod, request: HttpRequest, parameters: dict[str, list[str]]) -> HttpResponse:
        """Return the response that runs the program of a `kubectl exec`."""
        command, key = parameters.get("command", []), request.headers.get("Sec-WebSocket-Key", "")
        if not key or streams.EXEC_PROTOCOL not in request.headers.get("Sec-WebSocket-Protocol", ""):
            return refusal(HTTPStatus.BAD_REQUEST, f"exec needs a WebSocket with the protocol {streams.EXEC_PROTOCOL}")
        if (
            not command
            or any("\0" in word for word in command)
            or len("".join(command).encode()) > MAX_OBJECT_BYTES // 4
        ):
            return refusal(HTTPStatus.BAD_REQUEST, "exec needs a command, as text of at most 64 KiB")
        run, has_input = partial(self._run, pod.key, command), parameters.get("stdin") == ["true"]
        serve = partial(streams.serve_exec, key=key, has_input=has_input, run=run)
        return HttpResponse(HTTPStatus.SWITCHING_PROTOCOLS, b"", take_over=serve)

    def _run(self, key: str, command: Sequence[str], given: bytes) -> ExecResult:
        """Run a program in a Pod, within what the script has left. A kubectl and the first program count as one."""
        here, there, pod = self._ledger[WORKSTATION], self._ledger[PODS], self._pod(key)
        self._entries += 1
        paid = int(self._entries <= here.commands)
        seconds = self._budget.seconds - here.seconds - there.seconds
        commands = self._budget.commands - here.commands - there.commands + paid
        if not pod or seconds <= 0 or commands <= 0:
            return ExecResult(b"", b"[stopped: the action has used its limits]\n" if pod else b"no such Pod\n", 1, 0, 0)
        result = self._data_plane.execute(
            pod, ExecRequest(command, given, Budget(seconds, commands), here.joins_streams)
        )
        self._ledger[PODS] = ScriptUsage(
            there.seconds + result.seconds, there.commands + max(1, result.commands) - paid
        )
        return result

    def _prepare_to_read(self, call: ApiCall) -> None:
        """Publish what is read, and hide the events that the server makes by itself, at random times."""
        self.controllers.publish(call.resource)
        if call.resource == "events":
            terms = [call.query.get("fieldSelector"), f"reportingComponent={status.EVENT_SOURCE}"]
            call.query["fieldSelector"] = ",".join(filter(None, terms))

    def _write(self, call: ApiCall, writer: object) -> HttpResponse:
        """Pass on a write, let the controllers act on it, and report the new state or count the write as wasted."""
        namespace = call.name if call.resource == "namespaces" else call.namespace
        if call.resource.endswith("reviews"):  # `kubectl auth` asks its questions so.
            return self._normalised(self._relay(call), call)
        self._writes += 1
        is_known, is_ours = namespace in self._tenant.namespaces, self._site.is_ours(namespace)
        is_followed = is_known and is_ours and call.resource in (*SORTS, "pods")
        if self._writes > _MAX_WRITES_OF_A_SCRIPT:
            return refusal(HTTPStatus.FORBIDDEN, f"one command may make at most {_MAX_WRITES_OF_A_SCRIPT} writes")
        if call.resource == "pods":
            self.controllers.publish("pods")
        if (call.method, call.resource) == ("PATCH", "deployments"):
            call = replace(call, body=_RESTART_TIME.sub(self._restart_time, call.body))
        tried = None
        if is_followed and call.method != "DELETE":  # Only a dry run shows what a write would leave.
            tried = self._relay(replace(call, query={**call.query, "dryRun": "All"}))
            if tried.ok and (reason := self._refusal_reason(call, namespace, tried)):
                self._record.wasted += not call.is_dry_run
                return refusal(HTTPStatus.FORBIDDEN, reason)
        response = self._normalised(tried if tried and not tried.ok else self._relay(call), call)
        # Even a failure or what claims to be a dry run may have written.
        if is_followed and self.controllers.follow(call.resource, namespace):
            self._on_change(self.controllers.snapshot)
        elif not call.is_dry_run:
            self._record.wasted += 1
            self._record.forbidden += [] if is_ours else [f"tried to {call} in {namespace}, which is another team's"]
        return response

    def _restart_time(self, given: re.Match[bytes]) -> bytes:
        """Return a new stand-in for the time of a `rollout restart`. By the clock, two in one second would be one."""
        if given[0] in self._restart_times:
            return given[0]
        time = datetime.fromisoformat(CREATED) + timedelta(days=30, minutes=len(self._restart_times))
        self._restart_times.add(text := f"{time:%Y-%m-%dT%H:%M:%SZ}".encode())
        return text

    def _refusal_reason(self, call: ApiCall, namespace: str, tried: HttpResponse) -> str | None:
        """Return why a write may not be stored, or None, given the response to its dry run."""
        if len(tried.body) > MAX_OBJECT_BYTES:
            return f"exceeded quota: an object may hold at most {MAX_OBJECT_BYTES // 1024} KiB"
        stored = b"{}"
        if call.resource in ("deployments", "pods") and not call.part:
            stored = self._relay(replace(call, method="GET", query={}, headers={"Accept": JSON}, body=b"")).body
        cluster = self.controllers.snapshot.cluster
        return self._admission.refusal_reason(
            call.resource, namespace, json.loads(stored), json.loads(tried.body), cluster
        )
