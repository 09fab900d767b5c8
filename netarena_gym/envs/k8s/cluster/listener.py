"""Serving HTTP on a socket for as long as one command runs."""

import contextlib
import json
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, TypeVar

from netarena_gym.core.shortages import descriptor_shortage
from netarena_gym.envs.k8s.cluster.api import HttpResponse, Takeover
from netarena_gym.envs.k8s.cluster.lease import Lease

T = TypeVar("T")

MAX_BODY_BYTES = 128 * 1024
_MAX_CONNECTIONS = 64
_IDLE_LEASE_SECONDS, _RENEWAL_MILLISECONDS = 0.1, 25
_LIGHT_REQUEST_SECONDS = 0.03


class HttpRequest(NamedTuple):
    """A request from the agent's shell. `target` is the path with its query."""

    method: str
    target: str
    headers: Message
    body: bytes


def refusal(status: HTTPStatus, message: str) -> HttpResponse:
    """Return an error response in the form of the API server's own, which kubectl prints."""
    reason = status.phrase.replace(" ", "")
    body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "reason": reason}
    return HttpResponse(status, json.dumps({**body, "code": status}).encode())


class _Server:
    """An HTTP server with a thread for each connection, which answers one request at a time.

    It renews `lease` while it is idle, and at each request for as long as that should take. So a command is charged
    for its requests, and not for a slow API server. The estimate goes by the command's heaviest request so far, or a
    flood of heavy ones could outlast the time limit many times over.

    Args:
        answer: Returns the response to one request.
        lease: The deadline by which the worker tells that this server is not late.
    """

    def __init__(self, answer: Callable[[HttpRequest], HttpResponse], lease: Lease) -> None:
        self._answer, self._lease = answer, lease
        self._heaviest_seconds = 0.0
        self._one_at_a_time = threading.Lock()
        self.failures: list[Exception] = []

    def answer(self, request: HttpRequest) -> HttpResponse:
        """Carry a request out, and return the response."""
        # The largest request may take the API server a second.
        seconds = (len(request.target) + len(request.body)) / MAX_BODY_BYTES
        response = self.exclusively(lambda: self._answer(request), seconds)
        return response or refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the emulator has failed")

    def exclusively(self, work: Callable[[], T], expected_seconds: float = 0.0) -> T | None:
        """Renew the lease, do some work while no other is done, and return its result.

        After an exception, which is kept in `failures`, nothing more is done.
        """
        with self._one_at_a_time:
            self._weigh(expected_seconds)
            self._lease.renew(_LIGHT_REQUEST_SECONDS + self._heaviest_seconds)
            start = time.thread_time()
            try:
                if not self.failures:
                    return work()
            except Exception as failure:
                self.failures.append(failure)
            finally:
                self._weigh(time.thread_time() - start)
        return None

    def accept(self, listener: socket.socket, stop: socket.socket) -> None:
        """Accept connections until `stop` becomes readable, and then close them all."""
        events = select.poll()
        for watched in (listener, stop):
            events.register(watched, select.POLLIN)
        handlers: dict[threading.Thread, socket.socket] = {}
        # What was sent before the command ended is still answered, so it never falls into the next command.
        while listener.fileno() in self._await_events(events):
            try:
                connection = listener.accept()[0]
            except OSError as error:
                if descriptor_shortage(error):  # The command would time out, and its agent be blamed.
                    self.failures.append(error)
                    listener.shutdown(socket.SHUT_RDWR)
                    break
            else:
                handlers = {thread: other for thread, other in handlers.items() if thread.is_alive()}
                while len(handlers) >= _MAX_CONNECTIONS:
                    _hang_up(*handlers.popitem())
                thread = threading.Thread(target=self._handle_connection, args=(connection,), daemon=True)
                handlers[thread] = connection
                thread.start()
        for handler in handlers.items():
            _hang_up(*handler)

    def _await_events(self, events: "select.poll") -> dict[int, int]:
        """Wait for events and return them. Meanwhile, renew the lease whenever no request is being answered."""
        while True:
            if not self._one_at_a_time.locked():
                self._lease.renew(_IDLE_LEASE_SECONDS)
            if ready := events.poll(_RENEWAL_MILLISECONDS):
                return dict(ready)

    def _weigh(self, seconds: float) -> None:
        """Keep `seconds` as the cost of the heaviest request, if it is the highest so far."""
        self._heaviest_seconds = max(self._heaviest_seconds, seconds)

    def _handle_connection(self, connection: socket.socket) -> None:
        """Serve one connection's requests and close it. A broken connection is no error."""
        with connection, contextlib.suppress(OSError, ValueError):
            _Handler(connection, ("", 0), self)  # type: ignore[arg-type]


def _hang_up(thread: threading.Thread, connection: socket.socket) -> None:
    """Shut a connection down, and wait for its thread to end."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    thread.join()


class _Handler(BaseHTTPRequestHandler):
    """Reads the requests of one connection, and writes the server's responses."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: Any

    def _handle(self) -> None:
        """Read one request of any method, and write the server's response to it."""
        body = self._body()
        if body is None:
            self.close_connection = True
            response = refusal(HTTPStatus.BAD_REQUEST, f"a request may hold at most {MAX_BODY_BYTES // 1024} KiB")
        else:
            response = self.server.answer(HttpRequest(self.command, self.path, self.headers, body))
        if response.take_over:
            self.close_connection = True
            response.take_over(Takeover(self.rfile, self.connection, self.server.exclusively))
            return
        self.send_response_only(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        for warning in response.warnings:
            self.send_header("Warning", warning)
        self.end_headers()
        self.wfile.write(response.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle

    def _body(self) -> bytes | None:
        """Read the request's body, plain or chunked. Return None if it is too long."""
        chunked = self.headers.get("Transfer-Encoding") == "chunked"
        body = b""
        while size := int(self.rfile.readline(32), 16) if chunked else int(self.headers.get("Content-Length", 0)):
            if not 0 <= size <= MAX_BODY_BYTES - len(body):
                self.rfile.read(min(abs(size), 64 * MAX_BODY_BYTES))  # Or the sender would see a reset, not the reason.
                return None
            body += self.rfile.read(size)
            if not chunked:
                return body
            self.rfile.readline(32)
        if chunked:
            self.rfile.readline(32)
        return body

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, so that no text of the agent's reaches the user's terminal."""


@contextlib.contextmanager
def serving(listener: socket.socket, answer: Callable[[HttpRequest], HttpResponse], lease: Lease) -> Iterator[None]:
    """Serve HTTP on `listener` for the length of a `with` block. No thread outlasts the block.

    `answer` gets one request at a time, and what it raises is raised when the block ends.
    """
    server = _Server(answer, lease)
    stop, trigger = socket.socketpair()
    acceptor = threading.Thread(target=server.accept, args=(listener, stop), daemon=True)
    with stop, trigger:
        acceptor.start()
        try:
            yield
        finally:
            trigger.send(b".")
            acceptor.join()
    if server.failures:
        raise server.failures[0]
