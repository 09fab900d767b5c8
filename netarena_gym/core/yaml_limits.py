"""The limits on YAML, which are checked on its events, before any value is built."""

import math
from collections.abc import Iterator

import yaml

from netarena_gym.core.inputs import MAX_DEPTH, TOO_DEEP, RefusedInputError, too_many

MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_OF_A_VALUE = 100  # An alias of a long text counts as several values.


class YamlLimitError(RefusedInputError):
    """YAML is past a limit, at a `line` that is counted from 0."""

    def __init__(self, problem: str, line: int = 0) -> None:
        super().__init__(problem)
        self.line = line


def check_yaml(text: str, max_values: int, max_parsed: int | None = None) -> None:
    """Refuse YAML that has too many values, is nested too deeply, or whose aliases expand too far or for ever.

    Values are counted by the line breaks, commas and opening brackets, since parsing millions takes many seconds.
    `max_parsed` is a further limit on the keys and values that parsing finds, among which a long text is only one.

    Raises:
        YamlLimitError: it is past a limit.
        yaml.YAMLError: it is not YAML.
    """
    if sum(map(text.count, "\n,[{")) > max_values:
        raise YamlLimitError(str(too_many(max_values)))
    sizes: dict[str | None, float] = {}
    unclosed: list[tuple[str | None, float]] = []
    values = aliased = 0.0
    parsed = 0
    for event in _events(text):
        parsed += isinstance(event, yaml.NodeEvent)
        if max_parsed is not None and parsed > max_parsed:
            raise YamlLimitError(str(too_many(max_parsed, "keys and values")))
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = size = 1.0 + len(event.value) // _CHARACTERS_OF_A_VALUE
            values += size
            continue
        if isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, 1)
            values, aliased = values + size, aliased + size
        elif isinstance(event, yaml.CollectionStartEvent):
            sizes[event.anchor] = math.inf  # An alias inside its own anchor never ends.
            unclosed.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            values += 1
            sizes[anchor] = values - before
        if len(unclosed) > MAX_DEPTH or aliased > MAX_ALIASED_VALUES:
            expands = f"its aliases expand to more than {MAX_ALIASED_VALUES:,} values"
            line = event.start_mark.line if event.start_mark else 0
            raise YamlLimitError(TOO_DEEP if len(unclosed) > MAX_DEPTH else expands, line)


def _events(text: str) -> Iterator[yaml.Event]:
    """Yield a text's events. libyaml scans ahead, and so may meet its own limit on nesting before ours is met."""
    try:
        yield from yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise YamlLimitError(TOO_DEEP, error.problem_mark.line if error.problem_mark else 0) from None
        raise
