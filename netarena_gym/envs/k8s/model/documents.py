"""Reading YAML and JSON files as people keep them, and pointing to the line of a mistake."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from netarena_gym.core.files import decode_text, syntax_hint
from netarena_gym.core.inputs import MAX_VALUES, MIB, TOO_DEEP, RefusedInputError, check_data, check_json, read_input
from netarena_gym.core.yaml_limits import YamlLimitError, check_yaml

Place = Sequence[str | int]
"""The keys and indices that lead to a value inside a document."""

MAX_BYTES = 64 * MIB
_PLACEHOLDER = re.compile(r"\{\{|\$\{|\{%|\$\(|\$[A-Z_]{2}")
_NOUNS: dict[type, str] = {dict: "a mapping", list: "a list", str: "a string"}


class ManifestError(ValueError):
    """A mistake in the user's manifests. The message starts with the file and, where there is one, the line."""


@dataclass(frozen=True)
class _File:
    """A manifest's text, and the name that messages give it, which is usually its path."""

    name: str
    text: str

    def error(self, line: int, problem: str, *, yaml_syntax: bool = False) -> ManifestError:
        """Return an error at `line`, counted from 0, with a hint if a template or a common YAML slip is near it."""
        lines = self.text.split("\n", line + 1)[: line + 1]
        line = min(line, len(lines) - 1)
        for near in (line, line - 1):
            if near >= 0 and _PLACEHOLDER.search(lines[near]):
                advice = "render it first, with `helm template` or `envsubst`"
                return ManifestError(f"{self.name}:{near + 1}: this looks like a template: {advice} ({problem})")
        hint = syntax_hint(lines[max(0, line - 1) :]) if yaml_syntax else ""
        return ManifestError(f"{self.name}:{line + 1}: {problem}{hint}")


@dataclass(frozen=True)
class ManifestDocument:
    """A parsed YAML or JSON document, or a value inside one, that knows which line each of its values is on.

    A key whose value is null is left out, as `kubectl apply` leaves it out.
    """

    data: Any
    _file: _File
    _node: yaml.Node | None
    _first_line: int = 0

    def part(self, *place: str | int) -> "ManifestDocument":
        """Return the value at `place` as a document of its own."""
        data = self.data
        for step in place:
            data = data[step]
        return ManifestDocument(data, self._file, self._find(place), self._first_line)

    def get(self, kind: type, *place: str | int) -> Any:
        """Return the value at `place`, which must be of type `kind`, or an empty one if it is absent."""
        value = self.data
        for depth, step in enumerate([*place, None]):
            if value is None:
                return kind()
            wanted = kind if step is None else list if isinstance(step, int) else dict
            if not isinstance(value, wanted):
                field = ".".join(map(str, place[:depth])) or "this"
                raise self.error(f"{field} must be {_NOUNS[wanted]}", place[:depth])
            if step is not None:
                value = value.get(step) if isinstance(value, dict) else value[step]  # type: ignore[index]
        return value

    def error(self, problem: str, place: Place = ()) -> ManifestError:
        """Return an error that names the file and the line of the value at `place`."""
        return self._file.error(self._line(place), problem)

    def position(self, place: Place = ()) -> str:
        """Return where the value at `place` starts, as `file:line`."""
        return f"{self._file.name}:{self._line(place) + 1}"

    def _line(self, place: Place) -> int:
        """Return the line of the file on which the value at a place starts, or else the document's first."""
        node = self._find(place)
        return self._first_line + (node.start_mark.line if node else 0)

    def _find(self, place: Place) -> yaml.Node | None:
        """Return the YAML node at `place`, or the deepest one on the way there that exists."""
        node = self._node
        for step in place:
            if isinstance(node, yaml.MappingNode):
                node = next((value for key, value in node.value if key.value == step), node)
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
        return node


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML's safe loader, changed to drop nulls from mappings, and to refuse a key that has two different values."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Build a mapping, and raise if a key is repeated in it with another value."""
        # The second value would silently hide the first: most often, a whole object before a forgotten `---`.
        seen: dict[str, yaml.Node] = {}
        for key, value in node.value if isinstance(node, yaml.MappingNode) and not hasattr(node, "checked") else ():
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                first = seen.setdefault(key.value, value)
                if first is not value and _data_of(first) != _data_of(value):
                    problem = f"the key {key.value!r} is repeated with another value (is a `---` missing?)"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return _as_applied(super().construct_mapping(node, deep))

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Merge in what `<<` refers to, and mark the mapping so that the merged keys do not count as repeats."""
        super().flatten_mapping(node)
        node.checked = True  # type: ignore[attr-defined]  # What `<<` has merged in may be overridden.


# To Kubernetes a date, or a lone `=`, is a string like any other.
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


def _data_of(node: yaml.Node) -> Any:
    """Return a node's value. A new loader builds it, since the document's own fills collections in only later."""
    return _Loader("").construct_document(node)


def _as_applied(mapping: dict[Any, Any]) -> dict[Any, Any]:
    """Return a mapping as `kubectl apply` sends it: without the keys whose value is null, and with 80.0 as 80."""
    present = ((key, value) for key, value in mapping.items() if value is not None)
    return {key: int(value) if isinstance(value, float) and value.is_integer() else value for key, value in present}


def documents_in(path: Path) -> list[ManifestDocument]:
    """Return the documents of a YAML or JSON file. Raises `ManifestError`."""
    return parse_documents(_text_of(path), str(path))


def parse_documents(text: str, name: str) -> list[ManifestDocument]:
    """Return the documents of a YAML or JSON text, which messages call `name`. Raises `ManifestError`."""
    file, is_json = _File(name, text), name.lower().endswith(".json")
    try:
        if is_json or re.match(r'\s*\{\s*"', text):
            try:
                return list(_json_documents(file))
            except json.JSONDecodeError as error:
                if is_json:
                    raise file.error(error.lineno - 1, f"not valid JSON: {error.msg}") from None
        return list(_yaml_documents(file))
    except RecursionError:
        raise file.error(0, TOO_DEEP) from None
    except RefusedInputError as error:
        raise ManifestError(f"{name}:{getattr(error, 'line', 0) + 1}: {error}") from None


def check_limits(path: Path) -> None:
    """Raise `ManifestError` if a file that Kustomize will read is past a limit. Its other mistakes are left alone."""
    try:
        with contextlib.suppress(yaml.YAMLError):
            check_yaml(_text_of(path), MAX_VALUES)
    except YamlLimitError as error:
        raise ManifestError(f"{path}:{error.line + 1}: {error}") from None


def _text_of(path: Path) -> str:
    """Read a manifest file as text with plain newlines, or raise `ManifestError`."""
    try:
        data = read_input(path, MAX_BYTES, may_be_a_pipe=True)
    except OSError as error:
        raise ManifestError(f"{path}: {error.strerror}") from None
    except RefusedInputError as error:
        raise ManifestError(f"{path}: {error}") from None
    # Names and labels are ASCII, so a comment in a legacy encoding can change nothing. `cat` leaves marks mid-file.
    text = decode_text(data, errors="replace").replace("\ufeff", "")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _yaml_documents(file: _File) -> Iterator[ManifestDocument]:
    """Yield the documents of a YAML file."""
    try:
        _check_yaml(file)
        loader = _Loader(file.text)
        while loader.check_node():
            node = loader.get_node()
            yield ManifestDocument(loader.construct_document(node), file, node)
    except (ManifestError, RefusedInputError):
        raise
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"not valid YAML: {getattr(error, 'problem', error)}"
        raise file.error(mark.line if mark else 0, problem, yaml_syntax=True) from None


def _check_yaml(file: _File) -> None:
    """Refuse YAML that is past a limit, and then characters that would give a confusing error."""
    with contextlib.suppress(yaml.YAMLError):  # Loading it raises that again, at the same place.
        check_yaml(file.text, MAX_VALUES)
    if odd := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", file.text):
        raise file.error(file.text.count("\n", 0, odd.start()), f"not text: it holds the character {odd[0]!r}")
    if odd := re.search(r"^ *\xa0", file.text, re.MULTILINE):
        raise file.error(file.text.count("\n", 0, odd.start()), "indented with a no-break space; use plain spaces")


def _json_documents(file: _File) -> Iterator[ManifestDocument]:
    """Yield the values of a JSON file, which may hold several in a row."""
    check_json(file.text, MAX_BYTES)
    end = line = counted = 0
    while start := re.compile(r"\S").search(file.text, end):
        data, end = json.JSONDecoder(object_hook=_as_applied).raw_decode(file.text, start.start())
        check_data(data)
        line, counted = line + file.text.count("\n", counted, start.start()), start.start()
        try:
            node = yaml.compose(file.text[start.start() : end].replace("\t", " "), _Loader)
        except yaml.YAMLError:  # Only the line numbers are lost.
            node = None
        yield ManifestDocument(data, file, node, line)
