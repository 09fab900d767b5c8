"""Reading YAML and JSON files as people keep them, and pointing to the line of a mistake."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from netarena_gym.core.files import decode_text

Place = Sequence[str | int]
"""The keys and indices that lead to a value inside a document."""

_SUFFIXES = (".yaml", ".yml", ".json")
_MAX_BYTES = 64 * 1024 * 1024
_PLACEHOLDER = re.compile(r"\{\{|\$\{|\{%|\$\(|\$[A-Z_]{2}")
_HINTS = {
    "```": "remove the Markdown fence",
    r"(?m)^ *\t": "indent with spaces, not tabs",
    "\xa0": "there is a no-break space where a plain one is needed",
}


class ManifestError(ValueError):
    """A mistake in the user's manifests. The message starts with the file and, where there is one, the line."""


@dataclass(frozen=True)
class _File:
    """A manifest file's path and text."""

    path: Path
    text: str

    def error(self, line: int, problem: str, *, yaml_syntax: bool = False) -> ManifestError:
        """Return an error at `line`, counted from 0, with a hint if a template or a common YAML slip is near it."""
        lines = self.text.split("\n")
        line = min(line, len(lines) - 1)
        for near in (line, line - 1):
            if near >= 0 and _PLACEHOLDER.search(lines[near]):
                advice = "render it first, with `helm template`, `kustomize build` or `envsubst`"
                return ManifestError(f"{self.path}:{near + 1}: this looks like a template: {advice} ({problem})")
        nearby = "\n".join(lines[max(0, line - 1) : line + 1])
        hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, nearby)]
        hint = f" ({hints[0]})" if hints and yaml_syntax else ""
        return ManifestError(f"{self.path}:{line + 1}: {problem}{hint}")


@dataclass(frozen=True)
class ManifestDocument:
    """A parsed YAML or JSON document, or a value inside one, that knows which line each of its values is on."""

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

    def error(self, problem: str, place: Place = ()) -> ManifestError:
        """Return an error that names the file and the line of the value at `place`."""
        return self._file.error(self._line(place), problem)

    @property
    def position(self) -> str:
        """Where the document starts, as `file:line`."""
        return f"{self._file.path}:{self._line(()) + 1}"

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
    """PyYAML's safe loader, changed to refuse a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Build a mapping, and raise if a key is repeated in it."""
        # A repeated key would silently hide the first: most often, a whole object before a forgotten `---`.
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"]
        if not hasattr(node, "checked") and len({key.value for key in keys}) < len(keys):
            again = next(key for index, key in enumerate(keys) if key.value in {k.value for k in keys[:index]})
            problem = f"the key {again.value!r} is repeated (is a `---` missing?)"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=again.start_mark)
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Merge in what `<<` refers to, and mark the mapping so that the merged keys do not count as repeats."""
        super().flatten_mapping(node)
        node.checked = True  # type: ignore[attr-defined]  # What `<<` has merged in may be overridden.


# To Kubernetes a date, or a lone `=`, is a string like any other.
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


def files_in(paths: Sequence[str | Path]) -> list[Path]:
    """Return each file in `paths`, and the YAML and JSON files under each folder, except hidden ones."""
    files = []
    for path in (Path(given).expanduser() for given in paths):
        if not path.exists():
            raise ManifestError(f"{path}: no such file or folder")
        if not path.is_dir():
            files.append(path)
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            files += [Path(folder, n) for n in sorted(names) if n.lower().endswith(_SUFFIXES) and not n.startswith(".")]
    return files


def documents_in(path: Path) -> Iterator[ManifestDocument]:
    """Yield the documents of a YAML or JSON file. Raises `ManifestError`."""
    file = _File(path, _text_of(path))
    try:
        looks_like_json = path.suffix.lower() == ".json" or re.match(r'\s*\{\s*"', file.text)
        try:
            yield from list(_json_documents(file) if looks_like_json else _yaml_documents(file))
        except json.JSONDecodeError as error:
            if path.suffix.lower() == ".json":
                raise file.error(error.lineno - 1, f"not valid JSON: {error.msg}") from None
            yield from _yaml_documents(file)
    except RecursionError:
        raise file.error(0, "nested too deeply") from None


def _text_of(path: Path) -> str:
    """Read a manifest file as text with plain newlines, or raise `ManifestError`."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ManifestError(f"{path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise ManifestError(f"{path}: larger than {_MAX_BYTES // 2**20} MiB")
    # Names and labels are ASCII, so a comment in a legacy encoding can change nothing. `cat` leaves marks mid-file.
    text = decode_text(data, errors="replace").replace("\ufeff", "")
    return re.sub(r"\r+\n|\r", "\n", text).rstrip("\x1a")


def _yaml_documents(file: _File) -> Iterator[ManifestDocument]:
    """Yield the documents of a YAML file, after refusing characters that would give a confusing error."""
    if odd := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", file.text):
        raise file.error(file.text.count("\n", 0, odd.start()), f"not text: it holds the character {odd[0]!r}")
    if odd := re.search(r"^ *\xa0", file.text, re.MULTILINE):
        raise file.error(file.text.count("\n", 0, odd.start()), "indented with a no-break space; use plain spaces")
    loader = _Loader(file.text)
    try:
        while loader.check_node():
            node = loader.get_node()
            yield ManifestDocument(loader.construct_document(node), file, node)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"not valid YAML: {getattr(error, 'problem', error)}"
        raise file.error(mark.line if mark else 0, problem, yaml_syntax=True) from None


def _json_documents(file: _File) -> Iterator[ManifestDocument]:
    """Yield the values of a JSON file, which may hold several in a row."""
    end = 0
    while start := re.compile(r"\S").search(file.text, end):
        data, end = json.JSONDecoder().raw_decode(file.text, start.start())
        try:
            node = yaml.compose(file.text[start.start() : end].replace("\t", " "), _Loader)
        except yaml.YAMLError:  # Only the line numbers are lost.
            node = None
        yield ManifestDocument(data, file, node, file.text.count("\n", 0, start.start()))
