"""The middleware in front of OpenEnv's routes: authentication, the limit on sessions, and the idle timeout."""

import asyncio
import contextlib
import hmac
from http import HTTPStatus
from urllib.parse import urlsplit

from openenv.core.env_server import WSErrorCode, WSErrorResponse
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.status import WS_1001_GOING_AWAY
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from netarena_gym.remote.protocol import TOKEN_VARIABLE, is_loopback
from netarena_gym.serving.settings import ServerSettings

# OpenEnv's other routes make an environment for each request, or sessions that no connection owns.
_PAGES = {"http": ("health", "metadata", "schema"), "websocket": ("ws",)}


class Gate:
    """ASGI middleware that passes on only authorised requests for known routes, and limits the sessions.

    Args:
        app: the application to guard.
        names: the command-line name of each of its environments, by Gymnasium ID.
        settings: the limit on sessions, and the idle timeout.
        token: the bearer token that clients must send. If it is empty, only programs on this host are served.
    """

    def __init__(self, app: ASGIApp, names: dict[str, str], settings: ServerSettings, token: str) -> None:
        self._app, self._names, self._settings, self._token = app, names, settings, token
        self._sessions = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if answer := self._refuse_unauthorized(Headers(scope=scope)) or self._refuse_unknown_path(scope):
            await answer(scope, receive, send)
        elif scope["type"] == "http":
            await self._app(scope, receive, send)
        elif self._sessions >= self._settings.max_sessions:
            await self._refuse_when_full(WebSocket(scope, receive, send))
        else:
            await self._session(scope, receive, send)

    def _refuse_unauthorized(self, headers: Headers) -> PlainTextResponse | None:
        """Return the response that refuses a request, or `None` if its client is authorised.

        With a token, the client must send it. Without one, it must be a program on this host, and no web page.
        """
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode()):
                return None
            reason = f"the token is missing or wrong. Set {TOKEN_VARIABLE}, or send it as a bearer token"
            return PlainTextResponse(reason, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})
        # Any page may open a WebSocket to loopback, but its browser then names it in Origin. A page that has made its
        # own name resolve to loopback still sends that name as Host.
        with contextlib.suppress(ValueError):
            if "origin" not in headers and is_loopback(urlsplit(f"//{headers.get('host', '')}").hostname or ""):
                return None
        reason = "without a token, this server answers only programs on its own host, and no web page"
        return PlainTextResponse(reason, HTTPStatus.FORBIDDEN)

    def _refuse_unknown_path(self, scope: Scope) -> PlainTextResponse | None:
        """Return a 404 response that says how to connect, or `None` if the path is one that we serve."""
        name, _, page = scope["path"].removeprefix("/").rpartition("/")
        if page in _PAGES[scope["type"]] and (name in self._names or name in self._names.values()):
            return None
        choices = ", ".join(self._names.values())
        if (first := name.partition("/")[0]) in self._names.values() and name == f"{first}/{first}":
            return PlainTextResponse(f"give the server's address without /{first}", HTTPStatus.NOT_FOUND)
        if page == "ws" and name and scope["type"] == "websocket":
            return PlainTextResponse(f"unknown environment {name!r}; choose from {choices}", HTTPStatus.NOT_FOUND)
        reason = f"connect an OpenEnv client to this address followed by /ENV, where ENV is one of {choices}"
        return PlainTextResponse(reason, HTTPStatus.NOT_FOUND)

    async def _refuse_when_full(self, socket: WebSocket) -> None:
        """Tell a client, in OpenEnv's protocol, that all sessions are in use, and close its socket."""
        reason = f"all {self._sessions} sessions are in use; use fewer workers, or raise the server's --max-sessions"
        await socket.accept()
        await socket.send_text(
            WSErrorResponse(data={"message": reason, "code": WSErrorCode.CAPACITY_REACHED}).model_dump_json()
        )
        await socket.close()

    async def _session(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Run one WebSocket session: count it while it lasts, and close it once it has been idle too long.

        OpenEnv's own reaper would leave the socket open, and its client free to go on outside the limit.
        """
        close_message: Message | None = None

        async def receive_or_time_out() -> Message:
            """Return the client's next message. If it idles, note why to close, and report a disconnect."""
            nonlocal close_message
            try:
                return await asyncio.wait_for(receive(), self._settings.idle_seconds)
            except TimeoutError:
                reason = f"idle for {self._settings.idle_seconds:g} s"
                close_message = {"type": "websocket.close", "code": WS_1001_GOING_AWAY, "reason": reason}
                return {**close_message, "type": "websocket.disconnect"}

        async def send_if_connected(message: Message) -> None:
            """Send a message, and ignore the error if the client has gone."""
            with contextlib.suppress(OSError, RuntimeError):  # That the client has gone is the next thing received.
                await send(message)

        async def send_except_close(message: Message) -> None:
            """Send a message, unless it closes the connection: the first such is kept for later."""
            nonlocal close_message
            if message["type"] == "websocket.close":  # Held back, so that a client that sees it finds its place free.
                close_message = close_message or message
            else:
                await send_if_connected(message)

        self._sessions += 1
        try:
            await self._app(scope, receive_or_time_out, send_except_close)
        finally:
            self._sessions -= 1
        if close_message:
            await send_if_connected(close_message)
