"""What the server and its client agree on, beyond OpenEnv's messages."""

import ipaddress
import os
import re

from netarena_gym.core.errors import EmulatorError, ReplayError, SetupError

TOKEN_VARIABLE = "NETARENA_TOKEN"
PING_SECONDS, PONG_SECONDS = 20.0, 60.0
ERRORS: tuple[type[Exception], ...] = (ValueError, SetupError, ReplayError, EmulatorError)
"""OpenEnv carries only an error's text, so the text starts with the name of one of these."""


def read_token() -> str:
    """Return the token in `NETARENA_TOKEN`, or an empty string if there is none."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise SetupError(f"{TOKEN_VARIABLE} holds a space or a character that is not ASCII; set it again")
    return token


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address or `localhost`.

    Only its spelling counts: anyone can have a name resolve to 127.0.0.1.
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
