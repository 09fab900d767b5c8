"""Classifying the lines that vtysh sends to a daemon.

Words may be abbreviated, so not every line can be recognised. One that is not counts as a change.
"""

import re
from enum import Enum, auto

from netarena_gym.envs.dynamic_routing.frr.versions import LATER_DELAYS, REFUSED_COMMANDS


class LineKind(Enum):
    """What a vtysh line does, which decides whether it costs a command and whether the network is graded after it."""

    MOVE = auto()
    """A line that enters or leaves a configuration mode, such as `router ospf` or `exit`. It costs no command."""
    READ = auto()
    """A line that changes no configuration, such as `show ip route`."""
    POLICY = auto()
    """A line that edits a route map or one of its lists. bgpd applies consecutive ones together, after a delay."""
    CHANGE = auto()
    """Any other line."""


def _abbreviated(word: str, shortest: int) -> str:
    """Return a pattern for a word and its abbreviations of at least `shortest` letters."""
    return f"(?:{'|'.join(word[:length] for length in range(shortest, len(word) + 1))})"


def _command(words: str) -> str:
    """Return a pattern for a command's words, however they are abbreviated. `*` is any word, and `#` any number."""
    wildcards = {"*": r"\S+", "#.#": r"\+?\d+\.\+?\d+"}
    return " ".join(wildcards.get(word) or _abbreviated(word, 1) for word in words.split())


_PATTERNS = {
    LineKind.MOVE: [
        *("", "[!#].*", "enable", "disable", "end", _abbreviated("exit", 2), "exit-address-family", "quit"),
        f"{_abbreviated('configure', 3)}(?: {_abbreviated('terminal', 1)}(?: file-lock)?)?",
        rf"{_abbreviated('interface', 3)} [\w-]+",
        r"router (?:ospf|bgp(?: \d+)?)",
        f"{_abbreviated('address-family', 4)} ipv4(?: {_abbreviated('unicast', 1)})?",
    ],
    LineKind.READ: [
        rf"{_abbreviated('show', 2)} \w.*",  # On an interface, `sh` alone shuts it down.
        rf"{_abbreviated('write', 2)}(?: \w+)*",
    ],
    LineKind.POLICY: [r"(?:no )?(?:route-map|match|set|on-match|ip prefix-list|bgp (?:community-list|as-path)) .*"],
}
_KINDS = {kind: re.compile("|".join(patterns), re.ASCII) for kind, patterns in _PATTERNS.items()}
_OPERATION = re.compile(f"do |{_abbreviated('clear', 3)} |terminal |(?:no )?debug ")

# Each of these holds back what later lines do, for as long as its numbers say.
_DELAYS = (
    *("* route-map delay-timer", "timers throttle spf", "timers throttle lsa all", "timers lsa min-arrival"),
    *("neighbor * advertisement-interval", "coalesce-time", "update-delay", "bgp update-delay", "aggregation timer"),
    *("bgp conditional-advertisement timer", "max-metric router-lsa *", "bgp max-med on-startup", "zebra work-queue"),
)
_DELAY = re.compile("|".join(map(_command, (*_DELAYS, *LATER_DELAYS))))
_REFUSED = {re.compile(rf"(?:do )?{_command(words)}(?: |$)"): reason for words, reason in REFUSED_COMMANDS.items()}
LONGEST_DELAY = 10
"""The highest value that a timer in `_DELAYS` may be set to, in that timer's own unit (seconds or milliseconds)."""


def postpones_changes(line: str) -> bool:
    """Return whether a line sets a timer that delays later changes by more than `LONGEST_DELAY`.

    Such a line is refused, because harm that comes after apparent convergence could come after the episode's end.
    """
    words, numbers = line.split(), []
    while words and re.fullmatch("[+]?[0-9]+", words[-1]):
        numbers.append(float(words.pop()))
    return bool(_DELAY.fullmatch(" ".join(words))) and max(numbers, default=0) > LONGEST_DELAY


def refusal(line: str) -> str | None:
    """Return why a line may not be sent to a daemon, or None if it may."""
    if postpones_changes(line):
        return f"a timer that postpones changes cannot be set above {LONGEST_DELAY} here"
    words = " ".join(line.split())
    return next((reason for pattern, reason in _REFUSED.items() if pattern.match(words)), None)


def configures(line: str) -> bool:
    """Return whether a line that changes something is meant to change the configuration, as `clear` is not."""
    return not _OPERATION.match(" ".join(line.split()))


def kind_of(line: str) -> LineKind:
    """Classify one line. Whatever is not recognised is a change."""
    words = re.sub("[ \t]+", " ", line).strip(" \r\n").removeprefix("do ")
    if not words.isprintable():
        return LineKind.CHANGE
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(words)), LineKind.CHANGE)
