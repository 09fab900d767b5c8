"""Reading what the daemons answer to the grader's questions.

A daemon whose protocol is not configured answers `{}`. Any other answer must have every key that is read from it, or
`EmulatorError` is raised: an empty table would never change, and so pass for convergence.
"""

import contextlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from netarena_gym.core.errors import EmulatorError

OSPF_NEIGHBOURS = "show ip ospf neighbor json"
OSPF_DATABASES = "show ip ospf json"
OSPF_INTERFACES = "show ip ospf interface json"
BGP_SUMMARY = "show bgp ipv4 unicast summary established json"
CONFIGURATION = "write terminal"
_SHOWN_CHARACTERS = 80


class FullAdjacency(NamedTuple):
    """An OSPF neighbour in state Full."""

    address: str
    seconds_up: float
    unacknowledged: int
    """The number of link-state advertisements that wait to be sent to it again."""


class EstablishedSession(NamedTuple):
    """An established BGP session."""

    address: str
    starts: int
    """How often it has been established."""
    received: int
    sent: int


def runs_ospf(answer: str) -> bool:
    """Return whether OSPF is configured, given the answer to `OSPF_NEIGHBOURS`. If not, `OSPF_DATABASES` has none."""
    with _reading(OSPF_NEIGHBOURS, answer):
        return bool(_object(answer))


def adjacencies(answer: str) -> list[FullAdjacency]:
    """Return the full adjacencies in the answer to `OSPF_NEIGHBOURS`."""
    with _reading(OSPF_NEIGHBOURS, answer):
        by_router = data["neighbors"] if (data := _object(answer)) else {}
        return [
            FullAdjacency(each["ifaceAddress"], each["upTimeInMsec"] / 1000, each["linkStateRetransmissionListCounter"])
            for neighbours in by_router.values()
            for each in neighbours
            # One whose dead interval has just run out is still full, and has no time up.
            if each["converged"] == "Full" and each["routerDeadIntervalTimerDueMsec"] != "inactive"
        ]


def checksums(answer: str) -> list[int]:
    """Return the checksums of the link-state databases in the answer to `OSPF_DATABASES`."""
    with _reading(OSPF_DATABASES, answer):
        if not (data := _object(answer)):
            return []
        kinds = ("Router", "Network", "Summary", "Asbr", "Nssa", "OpaqueLink", "OpaqueArea")
        in_areas = [area[f"lsa{kind}Checksum"] for area in data["areas"].values() for kind in kinds]
        return [data["lsaExternalChecksum"], data["lsaAsOpaqueChecksum"], *in_areas]


def dead_intervals(answer: str) -> set[int]:
    """Return the dead intervals, in seconds, in the answer to `OSPF_INTERFACES`."""
    with _reading(OSPF_INTERFACES, answer):
        interfaces = data["interfaces"] if (data := _object(answer)) else {}
        running = (each for each in interfaces.values() if each.get("ospfRunning", True) and each["ospfEnabled"])
        return {each["timerDeadSecs"] for each in running}


def sessions(answer: str) -> tuple[list[EstablishedSession], int]:
    """Return the established sessions in the answer to `BGP_SUMMARY`, and the number of configured neighbours."""
    with _reading(BGP_SUMMARY, answer):
        if not (data := _object(answer)):
            return [], 0
        established = [
            EstablishedSession(address, peer["connectionsEstablished"], peer["msgRcvd"], peer["msgSent"])
            for address, peer in data["peers"].items()
            if peer["state"] == "Established"
        ]
        return established, int(data["totalPeers"])


def configuration(answer: str) -> str:
    """Return the answer to `CONFIGURATION`, after checking that it is a whole configuration."""
    with _reading(CONFIGURATION, answer):
        if "frr version" not in answer:
            raise ValueError("it names no version")
        return answer


def _object(answer: str) -> dict[str, Any]:
    """Parse an answer as a JSON object. Descriptions may hold control characters."""
    data = json.loads(answer, strict=False)
    if not isinstance(data, dict):
        raise ValueError("it is no JSON object")
    return data


@contextlib.contextmanager
def _reading(question: str, answer: str) -> Iterator[None]:
    """Raise `EmulatorError` if the block finds that an answer is not as expected."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        reason = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        start = " ".join(answer.split())[:_SHOWN_CHARACTERS]
        raise EmulatorError(
            f"FRR's answer to `{question}` cannot be read: {reason}. It starts with {start!r}. "
            "Please report this, with the version of FRR"
        ) from None
