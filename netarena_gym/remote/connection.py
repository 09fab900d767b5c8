"""The WebSocket client of `netarena serve`, which holds one OpenEnv session at a time.

OpenEnv's own client takes seconds to import, brings a web interface's dependencies, and after a drop sends the next
step to a new session.
"""

import contextlib
import json
import logging
import os
import weakref
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from pydantic_core import to_jsonable_python
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from netarena_gym.core.catalog import Kind
from netarena_gym.core.errors import EmulatorError, SetupError
from netarena_gym.core.text import clip, printable
from netarena_gym.remote import protocol

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_CONNECT_SECONDS = 30.0
_CLOSE_SECONDS = 5.0
_MAX_REPLY_BYTES = 256 * 2**20
_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}

_logger = logging.getLogger(__name__)
_logger.disabled = True  # The library would log each failure that is raised anyway and, when debugging, the token.


class DroppedError(EmulatorError):
    """The error for a session that is gone. Another may be opened."""


class Connection:
    """A connection to one environment of a server, which can be opened again after it drops.

    Args:
        server: the server's address, as in `http://HOST:8000`.
        env: the environment's command-line name or Gymnasium ID.

    Attributes:
        max_bytes: the size of the largest message that the server takes, once that is known.
    """

    def __init__(self, server: str, env: str) -> None:
        self.server, self._url = server, _socket_url(server, env)
        self.max_bytes: int | None = None
        self._socket: ClientConnection | None = None
        self._owner = os.getpid()
        self._has_answered = False

    def open(self) -> None:
        """Start a new session, and end any earlier one."""
        from websockets.sync.client import connect

        self.close()
        token, lifetime = protocol.read_token(), contextlib.ExitStack()
        try:
            self._socket = lifetime.enter_context(
                connect(
                    self._url,
                    additional_headers={"Authorization": f"Bearer {token}"} if token else None,
                    proxy=None if protocol.is_loopback(urlsplit(self._url).hostname or "") else True,
                    compression=None,
                    open_timeout=_CONNECT_SECONDS,
                    ping_interval=protocol.PING_SECONDS,
                    ping_timeout=protocol.PONG_SECONDS,
                    close_timeout=_CLOSE_SECONDS,
                    max_size=_MAX_REPLY_BYTES,
                    logger=_logger,
                )
            )
        except InvalidStatus as error:
            status, said = error.response.status_code, _quoted(error.response.body.decode(errors="replace"))
            reason = f"{said or 'it is no NetArena server'} (HTTP {status})"
            if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                raise self._unavailable(reason) from None
            raise (ValueError if status == HTTPStatus.NOT_FOUND else SetupError)(f"{self.server}: {reason}") from None
        except (OSError, EOFError, WebSocketException) as error:
            raise self._unavailable(f"{_quoted(str(error))}. Is `netarena serve` running there?") from None
        self._owner = os.getpid()
        self._hang_up = weakref.finalize(self, _end, self._socket, lifetime, self._owner)

    def exchange(self, kind: str, data: dict[str, Any]) -> dict[str, Any]:
        """Send a `reset` or a `step`, and return OpenEnv's `observation`, `reward` and `done`."""
        text = json.dumps({"type": kind, "data": data}, default=_plain)
        if self.max_bytes and len(text) > self.max_bytes:
            sizes = f"{len(text):,} bytes, and {self.server} takes {self.max_bytes:,}"
            raise ValueError(f"the task or snapshot and the options are {sizes}; raise its --max-message-mib")
        match self._reply_to(text):
            case {"type": "observation", "data": {"observation": dict()} as answer}:
                self._has_answered = True
                return dict(answer)
            case {"type": "error", "data": {"code": "CAPACITY_REACHED", "message": str(message)}}:
                self.close()
                raise self._unavailable(_quoted(message))
            case {"type": "error", "data": {"message": str(message)}}:
                name, _, reason = message.partition(": ")
                for error in protocol.ERRORS:
                    if name == error.__name__:
                        raise error(f"{self.server}: {reason}" if error is SetupError else reason)
                raise EmulatorError(f"{self.server}: {_quoted(message)}")
        self.close()
        raise self._unavailable("its answer is not OpenEnv's")

    def close(self) -> None:
        """End the session, if there is one."""
        if self._socket is not None:
            self._socket = None
            self._hang_up()

    def _reply_to(self, text: str) -> object:
        """Send a message, and return the server's answer as parsed JSON, or `None` if it is not JSON.

        If the connection drops or the wait is interrupted, the session is closed.
        """
        if self._socket is None or self._owner != os.getpid():  # A forked process has none of its parent's session.
            raise DroppedError(f"the session on {self.server} has ended: call reset()")
        try:
            with contextlib.suppress(ConnectionClosed):  # A server that is full has said so already, and hung up.
                self._socket.send(text)
            return json.loads(self._socket.recv())
        except ValueError:
            return None
        except BaseException as error:
            self.close()  # Also on Ctrl-C: the reply would otherwise answer the next call.
            if isinstance(error, ConnectionClosed | OSError):
                reason = _quoted(getattr(getattr(error, "rcvd", None), "reason", "") or "no reason given")
                raise DroppedError(f"the connection to {self.server} has dropped ({reason}): call reset()") from None
            raise

    def _unavailable(self, reason: str) -> Exception:
        """Return the error to raise when the server gives no session.

        If the server has answered before, it may be restarting, so this is an `EmulatorError`, which the next `reset()`
        may cure. Otherwise it is a `SetupError`, since the address or the server needs fixing.
        """
        return (EmulatorError if self._has_answered else SetupError)(f"no session on {self.server}: {reason}")


def _socket_url(server: str, env: str) -> str:
    """Check a server's address, and return the WebSocket URL of one of its environments."""
    try:
        parts = urlsplit(server if "://" in server else f"http://{server}")
        usable = parts.scheme in _SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if "@" in server or "?" in server:  # Not repeated in the message, since that part may be a secret.
        raise ValueError(f"a server's address holds no user or query; give its token in {protocol.TOKEN_VARIABLE}")
    if not usable:
        raise ValueError(f"{server!r} is not a server's address: write it as http://HOST:PORT")
    return f"{_SCHEMES[parts.scheme]}://{parts.netloc}{parts.path.rstrip('/')}/{quote(env)}/ws"


def _end(socket: "ClientConnection", lifetime: contextlib.ExitStack, owner: int) -> None:
    """End a session and close its socket, unless this is a fork of the process `owner`, which opened it."""
    if os.getpid() == owner:
        with lifetime, contextlib.suppress(ConnectionClosed, OSError):
            socket.send('{"type": "close"}')
            socket.recv(_CLOSE_SECONDS)  # The server hangs up once the session's place is free.


def _plain(value: Any) -> Any:
    """Convert an option's value that `json` does not know, such as a kind's class or a NumPy array, to plain data."""
    if isinstance(value, type) and issubclass(value, Kind):
        return value.kind_name
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    try:
        return to_jsonable_python(value)
    except ValueError:
        raise ValueError(f"{value!r} cannot be sent to a server: give plain data") from None


def _quoted(text: str) -> str:
    """Return a server's text as one short line that is safe to print."""
    return " ".join(printable(clip(text, 500)).split())
