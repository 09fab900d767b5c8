"""The retries and error handling that the clients of model servers share."""

import os
import random
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import urlsplit

from pydantic import Field

from netarena_gym.agents.base import EndpointError
from netarena_gym.agents.chat import ContextOverflowError
from netarena_gym.core.errors import SetupError
from netarena_gym.core.messages import Reply
from netarena_gym.core.options import Count
from netarena_gym.core.task import Frozen
from netarena_gym.core.text import clip

CONNECT_SECONDS = 10.0
_FIRST_WAIT, _MAX_WAIT, _MAX_RETRY_AFTER = 0.5, 30.0, 120.0
_MIN_SECRET_LENGTH = 8  # Local servers take keys such as "x", which would match everywhere.
_TOO_LONG = re.compile(
    r"context.(length|size|window)|max.model.len|maximum model length|(prompt|input) is too long|too many tokens",
    re.IGNORECASE,
)


class RetrySettings(Frozen):
    """A client's timeout and retries. They have no bearing on how it plays, so its identity leaves them out."""

    timeout: float = Field(default=300.0, gt=0, allow_inf_nan=False, exclude=True)
    retries: Count = Field(default=7, ge=0, exclude=True)


class TransientError(Exception):
    """A failure that a retry may cure. `wait` is the seconds that the server asked us to wait, or 0."""

    def __init__(self, reason: str, wait: float = 0.0) -> None:
        super().__init__(reason)
        self.wait = wait


class Endpoint:
    """A model server's address and key, with the retry loop and the rules that classify its failures.

    A `TransientError` is retried, an `EndpointError` leaves one episode unscored, and a `SetupError` stops the run.

    Args:
        url: the server's address.
        key_variable: the name of the environment variable that holds the API key.
        retries: how many more times a request is sent after a `TransientError`.

    Attributes:
        shown: the address without its user, password and query, fit for messages and files.
        key: the API key from the environment variable `key_variable`, or an empty string.
    """

    def __init__(self, url: str, key_variable: str, retries: int) -> None:
        parts = urlsplit(url)
        self.shown = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl().rstrip("/")
        if parts.scheme not in ("http", "https") or not parts.hostname or not re.fullmatch(r"\d*", _port(parts.netloc)):
            raise ValueError(f"{self.shown!r} is not an address: write it as http://HOST:PORT/PATH")
        self.key = os.environ.get(key_variable, "").strip()
        if not re.fullmatch(r"[!-~]*", self.key):
            raise SetupError(f"{key_variable} holds a space or a character that no key has; set it again")
        self._secrets = [
            text for text in (self.key, parts.password or "", parts.query) if len(text) >= _MIN_SECRET_LENGTH
        ]
        self._key_variable, self._retries = key_variable, retries
        self._has_answered = False

    def call(self, request: Callable[[], Reply]) -> Reply:
        """Make a request and return its reply, retrying with exponential backoff while it raises `TransientError`."""
        for attempt in range(self._retries + 1):
            try:
                reply = request()
            except TransientError as error:
                reason = self.quote(str(error))
                if attempt < self._retries:
                    backoff = min(_FIRST_WAIT * 2**attempt, _MAX_WAIT) * random.SystemRandom().uniform(0.75, 1)
                    time.sleep(max(backoff, min(error.wait, _MAX_RETRY_AFTER)))
            else:
                self._has_answered = True
                return reply
        raise EndpointError(f"{self.shown} gave no answer in {self._retries + 1} tries: {reason}")

    def unreachable(self, reason: str) -> Exception:
        """Return the error to raise when no connection can be made.

        If the server has answered before, it may be restarting, so the request is retried. If it never has, the address
        is probably wrong, so the run stops.
        """
        if self._has_answered:
            return TransientError(reason)
        return SetupError(f"cannot reach {self.shown} ({self.quote(reason)}). Is the address right, and the server up?")

    def unusable(self, reason: str) -> Exception:
        """Return the error to raise for an answer that holds no reply, and that a retry would not change.

        It costs one episode if the server has answered before, and otherwise stops the run.
        """
        return (EndpointError if self._has_answered else SetupError)(f"{self.shown}: {self.quote(reason)}")

    def refusal(self, status: int, body: str, retry_after: str | None = None) -> Exception:
        """Return the error to raise for an HTTP error status."""
        reason = f"HTTP {status}: {self.quote(body)}"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            advice = "Check" if self.key else "Set"
            return SetupError(f"{self.shown} refused the key ({reason}). {advice} {self._key_variable}.")
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
            return SetupError(f"{self.shown} has no such model or path ({reason}). Check the name and the address.")
        if status == HTTPStatus.PAYMENT_REQUIRED or "insufficient_quota" in body:
            return SetupError(f"{self.shown} says that the account has no credit left ({reason})")
        if status != HTTPStatus.TOO_MANY_REQUESTS and (status == 413 or _TOO_LONG.search(body)):
            return ContextOverflowError(reason)
        if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS) or status >= 500:
            asked = re.fullmatch(r"\d+(\.\d+)?", retry_after or "")
            return TransientError(reason, float(asked[0]) if asked else 0.0)
        return self.unusable(reason)

    def quote(self, text: str) -> str:
        """Return a server's text as one short line without secrets: some servers repeat the key that they got."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(clip(text, 500).split())


def _port(netloc: str) -> str:
    """Return the text in the place of a URL's port, whether or not it is a number."""
    return netloc.rpartition("@")[2].rpartition("]")[2].partition(":")[2]
