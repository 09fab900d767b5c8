"""Calls to the API server. No kubeconfig is ever read."""

import http.client
import io
import json
import socket
from collections.abc import Callable, Container, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

import urllib3

from netarena_gym.core.errors import EmulatorError
from netarena_gym.envs.k8s.cluster.plane import ControlPlane

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
CONNECTIONS = 4

_TIMEOUT_SECONDS = 90
_GROUPS = {
    "deployments": "apis/apps/v1",
    "endpointslices": "apis/discovery.k8s.io/v1",
    "networkpolicies": "apis/networking.k8s.io/v1",
    **dict.fromkeys(["clusterroles", "rolebindings"], "apis/rbac.authorization.k8s.io/v1"),
    "subjectaccessreviews": "apis/authorization.k8s.io/v1",
}


class Takeover(NamedTuple):
    """A connection that has been handed to a response, for a stream."""

    reader: io.BufferedIOBase
    connection: socket.socket
    exclusively: Callable[[Callable[[], object]], object]
    """Calls a function while no request is being answered."""


class HttpResponse(NamedTuple):
    """A response from the API server, or from the gateway in its place."""

    status: int
    body: bytes
    content_type: str = JSON
    warnings: tuple[str, ...] = ()
    take_over: "Callable[[Takeover], None] | None" = None
    """If set, it writes the response itself, and the connection is closed when it returns."""

    @property
    def ok(self) -> bool:
        """Whether the status is below 300."""
        return self.status < HTTPStatus.MULTIPLE_CHOICES


class InvalidObjectError(ValueError):
    """The API server refuses an object of the application."""


class UnreadableResponseError(Exception):
    """The API server's response to an agent's request is past what we can read. The message tells the agent why."""


def path(resource: str, namespace: str | None = None, *rest: str) -> str:
    """Return the URL path of a resource's collection, or with `rest`, of one object or its subresource."""
    scope = ("namespaces", namespace) if namespace else ()
    return "/".join(("", _GROUPS.get(resource, "api/v1"), *scope, resource, *rest))


class Api:
    """A pool of connections to the control plane's API server, with the administrator's token.

    Args:
        plane: The control plane, which gives the server's port, certificate and token.
    """

    def __init__(self, plane: ControlPlane) -> None:
        self._host, self._credentials = f"https://127.0.0.1:{plane.port}", {"Authorization": f"Bearer {plane.token}"}
        self._pool = urllib3.PoolManager(
            ca_certs=plane.certificate, maxsize=CONNECTIONS, timeout=_TIMEOUT_SECONDS, retries=False
        )

    def call(self, method: str, url: str, body: object = None, tolerate: Container[int] = ()) -> Any:
        """Make a request as the administrator, and return the reply's JSON. An error status raises unless tolerated."""
        headers = {
            **self._credentials,
            "Accept": JSON,
            "User-Agent": "deployer",
            "Content-Type": MERGE_PATCH if method == "PATCH" else JSON,
        }
        try:
            reply = self._pool.request(method, self._host + url, headers=headers, json=body)
        except urllib3.exceptions.HTTPError as error:
            raise _gone(error) from None
        data = reply.data
        if reply.status < HTTPStatus.MULTIPLE_CHOICES or reply.status in tolerate:
            return json.loads(data)
        if reply.status == HTTPStatus.UNPROCESSABLE_ENTITY:
            raise InvalidObjectError(f"Kubernetes refuses the application: {json.loads(data)['message']}")
        raise EmulatorError(f"the API server answered {method} {url} with {reply.status}: {data[:300]!r}")

    def relay(self, method: str, url: str, headers: Mapping[str, str], body: bytes, user: str | None) -> HttpResponse:
        """Pass on a request as `user`, who has only what RBAC grants, or as the administrator if `user` is None."""
        identity = {**self._credentials, "Impersonate-User": user} if user else self._credentials
        try:
            reply = self._pool.urlopen(
                method, self._host + url, headers={**headers, **identity}, body=body or None, redirect=False
            )
        except urllib3.exceptions.HTTPError as error:
            # http.client raises this very class for more than 100 headers, and each warning is a header.
            if any(type(cause) is http.client.HTTPException for cause in error.args):
                raise UnreadableResponseError("the request draws too many warnings") from None
            raise _gone(error) from None
        warnings = tuple(reply.headers.getlist("Warning"))
        return HttpResponse(reply.status, reply.data, reply.headers.get("Content-Type", JSON), warnings)

    def close(self) -> None:
        self._pool.clear()


def _gone(error: Exception) -> EmulatorError:
    """Return the error for an API server that cannot be reached."""
    return EmulatorError(f"the Kubernetes API server has died or hangs ({type(error).__name__}); call reset()")
