"""The gateway: a proxy between the agent's kubectl and the shared API server.

Each environment is a tenant of that server: it has namespaces of its own, and a user who may use only those. The
gateway decides nothing about rights: it sends each request on as that user, for RBAC to judge. In requests it replaces
the namespace names that the agent knows with the server's real ones, and in responses it does the reverse.
"""

import itertools
import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from http import HTTPStatus
from urllib.parse import parse_qsl, urlencode

from netarena_gym.envs.k8s.cluster import protobuf
from netarena_gym.envs.k8s.cluster.api import JSON, HttpResponse, UnreadableResponseError
from netarena_gym.envs.k8s.cluster.listener import HttpRequest, refusal
from netarena_gym.envs.k8s.cluster.normaliser import ResponseNormaliser
from netarena_gym.envs.k8s.cluster.resources import Json
from netarena_gym.envs.k8s.cluster.tenant import Tenant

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


@dataclass(frozen=True)
class ApiCall:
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

    @property
    def is_dry_run(self) -> bool:
        """Whether the server is to try the write, and not store it."""
        return "dryRun" in self.query or (self.method == "DELETE" and b'"dryRun"' in self.body)

    def __str__(self) -> str:
        return f"{_VERBS.get(self.method, 'get')} {'/'.join(filter(None, [self.resource, self.name, self.part]))}"


class Gateway(ABC):
    """The proxy that answers the agent's kubectl for one episode. A subclass decides what becomes of writes."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self.normaliser = ResponseNormaliser(tenant.name, tenant.user, tenant.namespaces)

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
        call = ApiCall(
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
        writer = request.headers.get("Kubectl-Session") or object()
        try:
            return self._write(replace(call, body=self._real_body(call)), writer)
        except UnreadableResponseError as error:  # The dry run meets this first, so nothing has been stored.
            return refusal(HTTPStatus.BAD_REQUEST, str(error))

    def _discover(self, path: str, accepted: str) -> HttpResponse:
        """Answer a request for API discovery, the version or health, without the server's real address."""
        response = self._tenant.api.relay("GET", path, {"Accept": accepted or JSON}, b"", self._tenant.user)
        if path.rstrip("/") == "/api":
            return response._replace(body=re.sub(rb'(?<="serverAddress":")[^"]*', b"", response.body))
        return response if response.ok else refusal(HTTPStatus.NOT_FOUND, "the server has no such path")

    def _read(self, call: ApiCall) -> HttpResponse:
        """Answer a GET. A list across all namespaces is put together from this environment's own namespaces."""
        self._prepare_to_read(call)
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

    @abstractmethod
    def _prepare_to_read(self, call: ApiCall) -> None:
        """Store what a controller would have written by now, or narrow the call's query."""

    @abstractmethod
    def _write(self, call: ApiCall, writer: object) -> HttpResponse:
        """Pass on a write or refuse it. Its body has the real names, and `writer` stands for the run of kubectl."""

    def _real_body(self, call: ApiCall) -> bytes:
        """Return a request's body with the server's real names and versions in place of those that the agent knows."""
        if call.headers["Content-Type"].startswith(protobuf.CONTENT_TYPE):
            return protobuf.with_namespace(call.body, call.resource, self.normaliser.real_namespace)
        try:
            sent = json.loads(call.body)
            self.normaliser.denormalise(sent, call.resource, call.namespace, call.name)
            return json.dumps(sent).encode()
        except (ValueError, RecursionError):
            return call.body

    def _relay(self, call: ApiCall, as_agent: bool = True) -> HttpResponse:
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

    def _normalised(self, response: HttpResponse, call: ApiCall) -> HttpResponse:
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
