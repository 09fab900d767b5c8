"""The listening socket, and the rule that only loopback goes without a token."""

import socket

from netarena_gym.core.errors import SetupError
from netarena_gym.remote.protocol import TOKEN_VARIABLE, is_loopback
from netarena_gym.serving.settings import ServerSettings

_MIN_TOKEN_LENGTH = 16
_TOKEN_ADVICE = f"Fix: export {TOKEN_VARIABLE}=$(python3 -c 'import secrets; print(secrets.token_urlsafe())')"


def listen(settings: ServerSettings, token: str) -> socket.socket:
    """Open the server's listening socket. Raise `SetupError` if the token is too short, or is missing off loopback."""
    if token and len(token) < _MIN_TOKEN_LENGTH:
        raise SetupError(f"{TOKEN_VARIABLE} is shorter than {_MIN_TOKEN_LENGTH} characters. {_TOKEN_ADVICE}")
    try:
        found = socket.getaddrinfo(settings.host.strip("[]"), settings.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4 first.
        if not token and not is_loopback(str(address[0])):
            raise SetupError(f"{settings.host} is not loopback, so the server needs a token. {_TOKEN_ADVICE}")
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise SetupError(f"cannot listen on {settings.host}, port {settings.port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Return the URL at which clients reach a listening socket."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
