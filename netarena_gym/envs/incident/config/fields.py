"""The types of the strings in a task. Stored tasks are untrusted, and these end up in scripts and paths."""

import functools
import ipaddress
from typing import Annotated

from pydantic import AfterValidator, Field


@functools.lru_cache(maxsize=4096)
def _prefix(text: str) -> str:
    """Return an IPv4 or IPv6 address, with or without a prefix length, or raise `ValueError`."""
    ipaddress.ip_interface(text)
    return text


AnyPrefix = Annotated[str, Field(pattern=r"^[0-9a-f.:]+/[0-9]{1,3}$"), AfterValidator(_prefix)]
AnyAddress = Annotated[str, Field(pattern=r"^[0-9a-f.:]+$"), AfterValidator(_prefix)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,27}$")]
DomainName = Annotated[str, Field(pattern=r"^[a-z0-9_][a-z0-9_.-]{0,99}$")]
Words = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9 ./:_-]{0,99}$")]
