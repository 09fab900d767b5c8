"""Counting the settings that differ from the start, and the writes that changed nothing."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from netarena_gym.envs.dynamic_routing.audit.running import DaemonConfig, Line, RunningConfig

# The words that say which setting a line is. The rest of the line is its value, or names what it applies to.
_KEYWORDS = re.compile(
    r"permit$|deny$|neighbor \S+ (\S+)|(?:no )?(ip (?:ospf|prefix-list) \S+|(?:(?:ip|bgp|match|set) )?\S+)"
)
_ENTERS_A_MAP = re.compile(r"\s*route-map ")
_CLAUSE = re.compile(r"\s*(?:no +)?(?:match|set|on-match) ")


class ConfigDifference(NamedTuple):
    """The settings in which one router's configuration differs from an earlier one."""

    added: frozenset[Line] = frozenset()
    removed: frozenset[Line] = frozenset()

    @classmethod
    def between(cls, before: RunningConfig, after: RunningConfig) -> "ConfigDifference":
        """Compare two configurations. A line that several daemons hold is one setting."""
        pairs = [(config.settings(), after.sources[source].settings()) for source, config in before.sources.items()]
        added = frozenset(line for old, new in pairs for line in new - old)
        return cls(added, frozenset(line for old, new in pairs for line in old - new))

    def size(self) -> int:
        """Return the number of changed settings. A line that takes the place of another of its sort counts once."""
        return (Counter(map(_sort_of, self.added)) | Counter(map(_sort_of, self.removed))).total()


class ConfigHistory:
    """The routers' running configurations through an episode, with the changes and the wasted writes so far.

    Args:
        start: each router's configuration at the start, as the text of each source.
    """

    def __init__(self, start: Mapping[str, Mapping[str, str]]) -> None:
        self.start = {name: RunningConfig(_parsed(texts)) for name, texts in start.items()}
        self.routers = dict(self.start)
        self.wasted = 0
        """The lines so far that changed no setting, and the settings that were added and taken back."""
        self._differences = dict.fromkeys(start, ConfigDifference())

    @property
    def changes(self) -> int:
        """The number of settings that differ from the start."""
        return sum(difference.size() for difference in self._differences.values())

    def changed_lines(self) -> list[object]:
        """Return each changed router, with the lines that it has gained and those that it has lost."""
        return [(name, *map(sorted, difference)) for name, difference in self._differences.items() if any(difference)]

    def record(self, name: str, texts: Mapping[str, str], writes: Sequence[str]) -> None:
        """Take in a router's new configuration, and the lines that were written to it since the last."""
        before = self.routers[name]  # A daemon that has ended keeps its last configuration.
        after = RunningConfig({**before.sources, **_parsed(texts)})
        effect = ConfigDifference.between(before, after)
        self.wasted += idle_writes(writes, effect) + len(effect.removed & self._differences[name].added)
        self.routers[name], self._differences[name] = after, ConfigDifference.between(self.start[name], after)


def _parsed(texts: Mapping[str, str]) -> dict[str, DaemonConfig]:
    """Parse the configuration of each source."""
    return {source: DaemonConfig(text) for source, text in texts.items()}


def idle_writes(writes: Sequence[str], effect: ConfigDifference) -> int:
    """Return how many of these lines changed nothing, given what they changed together.

    A line that only enters a route map's entry, for the clause that follows, is not counted.
    """
    entering = sum(
        bool(_ENTERS_A_MAP.match(line) and _CLAUSE.match(following)) for line, following in itertools.pairwise(writes)
    )
    return max(0, len(writes) - entering - len(effect.added) - len(effect.removed))


def _sort_of(line: Line) -> object:
    """Return a key that two lines share if they are the same setting with different values."""
    match = _KEYWORDS.match(line.text)
    return line.context, match.groups() if match else line.text
