"""Reading a user's MALT text file. Entities that share a name become one node."""

import contextlib
import re
from collections.abc import Collection
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

from netarena_gym.core.files import decode_text, line_of
from netarena_gym.core.options import unknown_name
from netarena_gym.core.text import printable
from netarena_gym.envs.capacity import schema
from netarena_gym.envs.capacity.fabric import Fabric, Node
from netarena_gym.envs.capacity.rules import breaches
from netarena_gym.envs.capacity.textproto import Document, Field, TextError

_MAX_MIB = 64
_LONGEST_NAME = 200
_LARGEST_CAPACITY = 2**63 - 1


class Model(NamedTuple):
    fabric: Fabric
    entities: int
    relationships: int


def read_model(path: Path) -> Model:
    """Raises `ValueError`, with the line, for a file that cannot be read or that breaks the safety rules."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_MIB * 2**20 + 1)
    except OSError as error:
        raise ValueError(f"cannot read the model {path}: {error.strerror}") from None
    if len(data) > _MAX_MIB * 2**20:
        raise ValueError(f"the model {path} is larger than {_MAX_MIB} MiB")
    try:
        # Files that were joined end to end have a byte-order mark inside, too.
        return parse_model(re.sub("\r\n?", "\n", decode_text(data).replace("\ufeff", "")))
    except UnicodeDecodeError as error:
        problem = f"line {line_of(error)}: this is not {error.encoding.upper()} text; save the file as UTF-8"
    except TextError as error:
        problem = str(error)
    raise ValueError(printable(f"the model {path}, {problem}"))


def parse_model(text: str) -> Model:
    return _Reader(Document(text)).read()


class _Reader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._entities: dict[tuple[str, str], int] = {}
        self._forward_references: dict[tuple[str, str], int] = {}
        self._nodes: dict[str, Node] = {}
        self._edges: dict[tuple[str, str], str] = {}

    def read(self) -> Model:
        relationships = 0
        for field in self._document.fields():
            if field.name == "entity":
                self._entity(field)
            elif field.name == "relationship":
                self._relationship(field)
                relationships += 1
            else:
                raise self._error(field, str(unknown_name("field", field.name[:40], ["entity", "relationship"])))
        for (name, kind), place in self._forward_references.items():
            if (name, kind) not in self._entities:
                raise self._document.error(place, f"no entity declares the {kind} {name[:_LONGEST_NAME]!r}")
        fabric = Fabric.of(self._nodes, ((*ends, relation) for ends, relation in self._edges.items()))
        for name, problem in breaches(fabric, fabric.nodes):
            raise self._document.error(self._entities[name, fabric.role(name)], problem)
        if not fabric.members(schema.SWITCH):
            raise self._document.error(0, f"the model has no {schema.SWITCH}")
        return Model(fabric, len(self._entities), relationships)

    def _entity(self, entity: Field) -> None:
        name, kind = self._identity(self._only(entity, "id"))
        if not name.isprintable() or not 0 < len(name) <= _LONGEST_NAME:
            raise self._error(entity, f"a name is 1 to {_LONGEST_NAME} printable characters, not {name[:40]!r}")
        if (name, kind) in self._entities:
            raise self._error(entity, f"the {kind} {name!r} is declared twice")
        self._entities[name, kind] = entity.place
        kinds = (kind,)
        if name in self._nodes:
            self._nodes[name] = Node(tuple(sorted((*self._nodes[name].kinds, kind), key=schema.KINDS.index)))
        else:
            self._nodes[name] = Node(kinds, self._capacity(entity) if kind == schema.PORT else None)
        if len(self._nodes) > schema.MAX_NODES:
            raise self._error(entity, f"a model has at most {schema.MAX_NODES:,} nodes")

    def _capacity(self, port: Field) -> int:
        field = self._only(self._only(port, "port_attr"), schema.CAPACITY)
        text = self._scalar(field)
        with contextlib.suppress(InvalidOperation, ValueError):
            number = Decimal(int(text, 16)) if text[:2].lower() == "0x" else Decimal(text)
            if 0 < number <= _LARGEST_CAPACITY and number == int(number):
                return int(number)
        raise self._error(field, f"{schema.CAPACITY} is a positive whole number of bits per second, not {text[:40]!r}")

    def _relationship(self, relationship: Field) -> None:
        relation = self._choice(relationship, schema.RELATIONS)
        ends = []
        for end in (self._only(relationship, "a"), self._only(relationship, "z")):
            ends.append(self._identity(end))
            if ends[-1] not in self._entities:
                self._forward_references.setdefault(ends[-1], end.place)
        (parent, parent_kind), (child, child_kind) = ends
        if relation == schema.CONTAINS:
            legal = child_kind in schema.MAY_CONTAIN.get(parent_kind, ())
        else:
            legal = (parent_kind, child_kind) == (schema.CONTROL_POINT, schema.SWITCH)
        if not legal:
            raise self._error(relationship, f"{relation} cannot lead from an {parent_kind} to an {child_kind}")
        if parent == child and relation == schema.CONTAINS:
            return  # A chassis holds the switch of its own name: they are one node now.
        if self._edges.setdefault((parent, child), relation) != relation:
            raise self._error(relationship, f"{parent!r} both contains and controls {child!r}; an edge has one type")

    def _identity(self, field: Field) -> tuple[str, str]:
        return self._scalar(self._only(field, "name")), self._choice(field, schema.KINDS)

    def _choice(self, message: Field, choices: Collection[str]) -> str:
        field = self._only(message, "kind")
        if (kind := self._scalar(field)) not in choices:
            raise self._error(field, str(unknown_name("kind", kind[:40], choices)))
        return kind

    def _only(self, message: Field, name: str) -> Field:
        if isinstance(message.value, str):
            raise self._error(message, f"{message.name!r} is a message: write {message.name} {{ ... }}")
        found = [field for field in message.value if field.name == name]
        if not found:
            raise self._error(message, f"this {message.name!r} has no {name!r}")
        if len(found) > 1:
            raise self._error(found[1], f"this {message.name!r} has a second {name!r}")
        return found[0]

    def _scalar(self, field: Field) -> str:
        if not isinstance(field.value, str):
            raise self._error(field, f"{field.name!r} takes a value, not a message")
        return field.value

    def _error(self, field: Field, problem: str) -> TextError:
        return self._document.error(field.place, problem)
