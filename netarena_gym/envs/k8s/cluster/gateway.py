"""The gateway: a proxy between the agent's kubectl and the shared API server.

Each environment is a tenant of that server: it has namespaces of its own, and a user who may use only those. The
gateway decides nothing about rights: it sends each request on as that user, for RBAC to judge. In requests it replaces
the namespace names that the agent knows with the server's real ones, and in responses it does the reverse. It also
records the states that the cluster passes through, for grading.
"""

import itertools
import json
import re
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from urllib.parse import parse_qsl, urlencode

from netarena_gym.envs.k8s.cluster import protobuf
from netarena_gym.envs.k8s.cluster.admission import MAX_OBJECT_BYTES, Admission
from netarena_gym.envs.k8s.cluster.api import JSON, HttpResponse, UnreadableResponseError
from netarena_gym.envs.k8s.cluster.listener import HttpRequest, refusal
from netarena_gym.envs.k8s.cluster.normaliser import ResponseNormaliser
from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.cluster.tenant import DERIVED, WRITABLE, ClusterState, Tenant

_SEGMENT = r"[A-Za-z0-9][\w.:-]{0,252}"
_DISCOVERY = re.compile(
    rf"/(?:version|(?:health|ready|live)z|api(?:/v1)?|apis(?:/{_SEGMENT}){{0,2}}|openapi(?:/{_SEGMENT}){{1,4}})/?",
    re.ASCII,
)
_RESOURCE = re.compile(
    rf"(?P<group>/api/v1|/apis/{_SEGMENT}/{_SEGMENT})(?:/namespaces/(?P<namespace>{_SEGMENT})(?=/.))?"
    rf"/(?P<resource>[a-z]+)(?:/(?P<name>{_SEGMENT})(?:/(?P<part>[a-z]+))?)?/?",
    re.ASCII,
)
_SELECTORS = ("labelSelector", "fieldSelector")
_PARAMETERS = (*_SELECTORS, "dryRun", "fieldManager", "fieldValidation", "force", "includeObject")
_CLUSTER_WIDE = re.compile(r"nodes|persistentvolumes|componentstatuses|cluster\w+|\w+classes|ipaddresses|servicecidrs")
_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
_MAX_DEPTH = 100  # Python's JSON parser gives up at about a thousand, and the API server at ten thousand.
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^][{}"]+')
_VERBS = {"POST": "create", "PUT": "replace", "PATCH": "patch", "DELETE": "delete"}


@dataclass
class CommandRecord:
    """The gateway's record of one command of the agent: the states that it led to, and its forbidden writes."""

    states: list[ClusterState] = field(default_factory=list)
    """The state after each kubectl command that wrote something, and after each deletion."""
    forbidden: dict[str, None] = field(default_factory=dict)
    """The violation for each write to an object that is not the agent's to change, in order."""
    writers: set[object] = field(default_factory=set)
    """One entry for each run of kubectl that wrote something."""


@dataclass(frozen=True)
class _Call:
    """A parsed request about a resource, under the names that the agent knows. `part` is a subresource, or empty."""

    method: str
    group: str
    namespace: str
    resource: str
    name: str
    part: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes


class Gateway:
    """The proxy that answers the agent's kubectl for one episode, and records what each command changed.

    The tenant must have installed the application first, since the quotas and the first state are taken from it.
    """

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self.normaliser = ResponseNormaliser(tenant.name, tenant.user, tenant.namespaces)
        for service in tenant.state.services:
            self.normaliser.service_address(service.key)
        self._admission = Admission(self._tenant.state)
        self._noted = self._tenant.state
        self._record = CommandRecord()
        self._ungraded_writer: object = None

    def finish_command(self) -> CommandRecord:
        """Return the record of the command that has just ended, and start a new one."""
        self._note_state()
        record, self._record = self._record, CommandRecord()
        return record

    def answer(self, request: HttpRequest) -> HttpResponse:
        """Pass one HTTP request from the agent's shell on to the API server, or refuse it, and return the response."""
        path, _, query = request.target.partition("?")
        parameters = dict(parse_qsl(query, keep_blank_values=True))
        if any(header.lower().startswith("impersonate-") for header in request.headers):
            return refusal(HTTPStatus.FORBIDDEN, 'User "agent" cannot impersonate anyone')
        if "watch" in parameters:
            return refusal(HTTPStatus.BAD_REQUEST, "there is no watching here: nothing changes but by your commands")
        if request.method == "GET" and _DISCOVERY.fullmatch(path):
            return self._discover(path, _header(request, "Accept"))
        if not (match := _RESOURCE.fullmatch(path)):
            return refusal(HTTPStatus.NOT_FOUND, "the server could not find the requested resource")
        call = _Call(
            request.method,
            **match.groupdict(""),
            query={name: value for name, value in parameters.items() if name in _PARAMETERS},
            headers={
                "Accept": _TABLE if "as=Table" in _header(request, "Accept") and request.method == "GET" else JSON,
                "Content-Type": _header(request, "Content-Type") or JSON,
                "User-Agent": "kubectl",
            },
            body=request.body,
        )
        if call.method == "GET":
            return self._read(call)
        # All requests of one run of kubectl carry the same session. A request without one is a command of its own.
        try:
            return self._write(call, writer=request.headers.get("Kubectl-Session") or object())
        except UnreadableResponseError as error:  # The dry run meets this first, so nothing has been stored.
            return refusal(HTTPStatus.BAD_REQUEST, str(error))

    def _discover(self, path: str, accepted: str) -> HttpResponse:
        """Answer a request for API discovery, the version or health, without the server's real address."""
        response = self._tenant.api.relay("GET", path, {"Accept": accepted or JSON}, b"", self._tenant.user)
        if path.rstrip("/") == "/api":
            return response._replace(body=re.sub(rb'(?<="serverAddress":")[^"]*', b"", response.body))
        return response if response.ok else refusal(HTTPStatus.NOT_FOUND, "the server has no such path")

    def _read(self, call: _Call) -> HttpResponse:
        """Answer a GET. A list across all namespaces is put together from this environment's own namespaces.

        Endpoints and EndpointSlices are brought up to date on the server before they are read.
        """
        if call.resource in DERIVED:
            self._tenant.publish_endpoints(call.resource)
        if call.resource == "events":  # Hide them: the only events are the server's own, at random times.
            call.query["fieldSelector"] = "metadata.name=none"
        if call.query.get("includeObject") != "Object":
            call.query.pop("includeObject", None)  # The normaliser needs each row's object.
        if call.namespace or call.name or _CLUSTER_WIDE.fullmatch(call.resource):
            return self._normalised(self._relay(call), call)
        # RBAC cannot narrow a list to some namespaces, so each of the tenant's namespaces is asked in turn.
        merged: Json = {}
        for namespace in sorted(self._tenant.namespaces):
            if (call.group, call.resource) == ("/api/v1", "namespaces"):
                fields = ",".join(filter(None, [f"metadata.name={namespace}", call.query.get("fieldSelector")]))
                response = self._relay(replace(call, query={**call.query, "fieldSelector": fields}), as_agent=False)
            else:
                response = self._relay(replace(call, namespace=namespace))
            if not response.ok:
                return self._normalised(
                    self._relay(call) if response.status != HTTPStatus.BAD_REQUEST else response, call
                )
            reply = self.normaliser.reply(response.body, call.resource)
            listed = "rows" if "rows" in reply else "items"
            merged = {**reply, listed: [*merged.get(listed, ()), *(reply.get(listed) or ())]}
        return response._replace(body=json.dumps(merged).encode())

    def _write(self, call: _Call, writer: object) -> HttpResponse:
        """Pass on a write, and record the states and violations that it causes. `writer` is the run of kubectl."""
        call = replace(call, body=self._real_body(call))
        if call.resource not in WRITABLE or call.part or call.namespace not in self._tenant.namespaces:
            response = self._relay(call)
            dry_run = "dryRun" in call.query or (call.method == "DELETE" and b'"dryRun"' in call.body)
            off_limits = call.resource not in WRITABLE or call.part
            if response.status == HTTPStatus.FORBIDDEN and off_limits and not dry_run:
                what = "/".join(filter(None, [call.resource, call.name, call.part]))
                self._record.forbidden[f"tried to {_VERBS[call.method]} {what}, which is not yours to change"] = None
            return self._normalised(response, call)
        if call.method != "DELETE" and (reason := self._refusal_reason(call)):
            return refusal(HTTPStatus.FORBIDDEN, reason)
        if writer != self._ungraded_writer:
            self._note_state()
        response = self._relay(call)
        self._tenant.refresh(call.resource, call.namespace)  # Even a failure or a dry run may have written.
        self._record.writers.add(writer)
        self._ungraded_writer = writer
        if call.method == "DELETE":
            self._note_state()
        return self._normalised(response, call)

    def _refusal_reason(self, call: _Call) -> str | None:
        """Return why a write exceeds a quota or is not supported here (see `admission.py`), or None if it may go on.

        The write is sent to the server as a dry run, since only that shows a patch's result.
        """
        tried = self._relay(replace(call, query={**call.query, "dryRun": "All"}))
        if not tried.ok:
            return None
        if len(tried.body) > MAX_OBJECT_BYTES:
            return f"exceeded quota: an object may hold at most {MAX_OBJECT_BYTES // 1024} KiB"
        return self._admission.refusal_reason(call.resource, call.namespace, json.loads(tried.body), self._tenant.state)

    def _note_state(self) -> None:
        """Record the cluster's state for grading, if a write has changed it since the last one recorded."""
        if self._ungraded_writer is not None and self._tenant.state != self._noted:
            self._noted = self._tenant.state
            self._record.states.append(self._noted)
        self._ungraded_writer = None

    def _real_body(self, call: _Call) -> bytes:
        """Return a request's body with the server's real names and versions in place of those that the agent knows."""
        if call.headers["Content-Type"].startswith(protobuf.CONTENT_TYPE):
            return protobuf.with_namespace(call.body, call.resource, self.normaliser.real_namespace)
        try:
            sent = json.loads(call.body)
            self.normaliser.denormalise(sent, call.resource, call.namespace, call.name)
            return json.dumps(sent).encode()
        except (ValueError, RecursionError):
            return call.body

    def _relay(self, call: _Call, as_agent: bool = True) -> HttpResponse:
        """Send a call to the API server under its real names, as the agent or else as the administrator."""
        real = self.normaliser.real_namespace
        scope = ("namespaces", real(call.namespace)) if call.namespace else ()
        name = real(call.name) if call.resource == "namespaces" and call.name else call.name
        given = (key for key in _SELECTORS if key in call.query)
        selectors = {key: self.normaliser.real_selector(call.query[key], call.resource) for key in given}
        url = "/".join(filter(None, [call.group, *scope, call.resource, name, call.part]))
        url += "?" + urlencode({**call.query, **selectors})
        user = self._tenant.user if as_agent else None
        response = self._tenant.api.relay(call.method, url, call.headers, call.body, user)
        if call.method not in ("GET", "DELETE") and _depth(response.body) > _MAX_DEPTH:
            raise UnreadableResponseError(f"an object may be nested at most {_MAX_DEPTH} levels deep")
        return response

    def _normalised(self, response: HttpResponse, call: _Call) -> HttpResponse:
        """Return a response as the agent may see it."""
        if not response.content_type.startswith(JSON):
            return response._replace(body=self.normaliser.text(response.body.decode(errors="replace")).encode())
        body = json.dumps(self.normaliser.reply(response.body, call.resource)).encode()
        return response._replace(body=body, warnings=tuple(map(self.normaliser.text, response.warnings)))


def _depth(document: bytes) -> int:
    """Return how deeply a JSON document is nested, without parsing it."""
    brackets = _ALL_BUT_BRACKETS.sub(b"", document)
    return max(itertools.accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)


def _header(request: HttpRequest, name: str) -> str:
    """Return a header's value, or "" if it is absent, too long or not printable ASCII."""
    value = str(request.headers.get(name, ""))
    return value if re.fullmatch(r"[ -~]{0,1000}", value) else ""
