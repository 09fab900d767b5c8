"""Reading a user's model: a topology in MALT's text format. Entities that share a name become one node.

MALT is Google's format for network topologies. A "kind" here is the type of one of its entities or relationships, such
as `EK_PORT`, and not a kind of task.
"""

import contextlib
import re
from collections.abc import Collection
from pathlib import Path

from netarena_gym.core.files import decode_text, line_of
from netarena_gym.core.inputs import MIB, RefusedInputError, read_input
from netarena_gym.core.options import unknown_name
from netarena_gym.core.text import printable
from netarena_gym.envs.capacity import schema
from netarena_gym.envs.capacity.fabric import Fabric, Node
from netarena_gym.envs.capacity.rules import breaches
from netarena_gym.envs.capacity.textproto import Field, TextError, TextProto, error_at, parse_number

MAX_FILE_BYTES = 64 * MIB
_MAX_NAME = 200
_TOO_MANY_NODES = f"a model has at most {schema.MAX_NODES:,} nodes"
_USUAL_ENTITY = re.compile(
    r"""entity[\s:]*+[{<]\s*+id[\s:]*+[{<]\s*+(?:kind: *+\w++[\s,;]*+)?name: *+"([^"\n]*+)"(?!\s*+["'])"""
)


def read_model(path: Path) -> Fabric:
    """Return the fabric in a MALT file.

    Raises `ValueError`, with the line, for a file that cannot be read or that breaks the safety rules.
    """
    try:
        data = read_input(path, MAX_FILE_BYTES, may_be_a_pipe=True)
    except OSError as error:
        raise ValueError(f"cannot read the model {path}: {error.strerror}") from None
    except RefusedInputError as error:
        raise ValueError(f"the model {path} is {error}") from None
    try:
        # Files that were joined end to end have a byte-order mark inside, too.
        return parse_model(decode_text(data).replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        problem = f"line {line_of(error)}: this is not {error.encoding.upper()} text; save the file as UTF-8"
    except TextError as error:
        problem = str(error)
    raise ValueError(printable(f"the model {path}, {problem}"))


def parse_model(text: str) -> Fabric:
    """Return the fabric in the text of a MALT file. Raises `TextError` for any mistake."""
    _refuse_too_many_nodes(text)
    return _Reader(TextProto(text)).read()


def _refuse_too_many_nodes(text: str) -> None:
    """Raise if the entities that are written in the usual way are already too many. Parsing them would take seconds."""
    if text.count("entity") > schema.MAX_NODES:
        names = set()
        for entity in _USUAL_ENTITY.finditer(text := re.sub("#.*", "", text)):
            names.add(entity[1])
            if len(names) > schema.MAX_NODES:
                raise error_at(text.count("\n", 0, entity.start()) + 1, _TOO_MANY_NODES)


class _Reader:
    """Turns the `entity` and `relationship` messages of one file into a fabric.

    Args:
        proto: The file's parser.
    """

    def __init__(self, proto: TextProto) -> None:
        self._proto = proto
        self._entities: dict[tuple[str, str], int] = {}
        self._forward_references: dict[tuple[str, str], int] = {}
        self._nodes: dict[str, Node] = {}
        self._edges: dict[tuple[str, str], str] = {}

    def read(self) -> Fabric:
        """Read every message, check the result against the safety rules, and return it."""
        for field in self._proto.fields():
            if field.name == "entity":
                self._add_entity(field)
            elif field.name == "relationship":
                self._add_relationship(field)
            elif field.name.isidentifier():  # Extensions are ignored.
                raise self._error(field, str(unknown_name("field", field.name[:40], ["entity", "relationship"])))
        for (name, kind), line in self._forward_references.items():
            if (name, kind) not in self._entities:
                raise error_at(line, f"no entity declares the {kind} {name[:_MAX_NAME]!r}")
        fabric = Fabric.of(self._nodes, ((*ends, relation) for ends, relation in self._edges.items()))
        for name, problem in breaches(fabric, fabric.nodes):
            raise error_at(self._entities[name, fabric.role(name)], problem)
        if not fabric.members(schema.SWITCH):
            raise error_at(1, f"the model has no {schema.SWITCH}")
        return fabric

    def _add_entity(self, entity: Field) -> None:
        """Add an entity as a node, or as a further kind of the node that has its name."""
        name, kind = self._identity(self._single_field(entity, "id"))
        if not name.isprintable() or not 0 < len(name) <= _MAX_NAME:
            raise self._error(entity, f"a name is 1 to {_MAX_NAME} printable characters, not {name[:40]!r}")
        if (name, kind) in self._entities:
            raise self._error(entity, f"the {kind} {name!r} is declared twice")
        self._entities[name, kind] = entity.line
        if name in self._nodes:
            self._nodes[name] = Node(tuple(sorted((*self._nodes[name].kinds, kind), key=schema.KINDS.index)))
        else:
            self._nodes[name] = Node((kind,), self._capacity(entity) if kind == schema.PORT else None)
        if len(self._nodes) > schema.MAX_NODES:
            raise self._error(entity, _TOO_MANY_NODES)

    def _capacity(self, port: Field) -> int:
        """Return the capacity that a port's entity declares, in bits per second."""
        field = self._single_field(self._single_field(port, "port_attr"), schema.CAPACITY)
        text = self._scalar(field)
        with contextlib.suppress(ArithmeticError, ValueError):
            number = parse_number(text)
            if 0 < number <= schema.MAX_CAPACITY and number == int(number):
                return int(number)
        raise self._error(field, f"{schema.CAPACITY} is a positive whole number of bits per second, not {text[:40]!r}")

    def _add_relationship(self, relationship: Field) -> None:
        """Add a relationship as an edge. The entities at its ends may be declared later in the file."""
        relation = self._kind_field(relationship, schema.RELATIONS)
        ends = []
        for end in (self._single_field(relationship, "a"), self._single_field(relationship, "z")):
            ends.append(self._identity(end))
            if ends[-1] not in self._entities:
                self._forward_references.setdefault(ends[-1], end.line)
        (parent, parent_kind), (child, child_kind) = ends
        if relation == schema.CONTAINS:
            legal = child_kind in schema.MAY_CONTAIN.get(parent_kind, ())
        else:
            legal = (parent_kind, child_kind) == (schema.CONTROL_POINT, schema.SWITCH)
        if not legal:
            raise self._error(relationship, f"{relation} cannot lead from an {parent_kind} to an {child_kind}")
        if parent == child and relation == schema.CONTAINS:
            return  # A chassis holds the switch of its own name: the two are one node.
        if self._edges.setdefault((parent, child), relation) != relation:
            raise self._error(relationship, f"{parent!r} both contains and controls {child!r}; an edge has one type")

    def _identity(self, field: Field) -> tuple[str, str]:
        """Return the name and the kind in a message that identifies an entity."""
        return self._scalar(self._single_field(field, "name")), self._kind_field(field, schema.KINDS)

    def _kind_field(self, message: Field, choices: Collection[str]) -> str:
        """Return the `kind` field of a message, which must be one of `choices`."""
        field = self._single_field(message, "kind")
        if (kind := self._scalar(field)) not in choices:
            raise self._error(field, str(unknown_name("kind", kind[:40], choices)))
        return kind

    def _single_field(self, message: Field, name: str) -> Field:
        """Return the field `name` of a message, which must have exactly one."""
        if isinstance(message.value, str):
            raise self._error(message, f"{message.name!r} is a message: write {message.name} {{ ... }}")
        found = [field for field in message.value if field.name == name]
        if not found:
            raise self._error(message, f"this {message.name!r} has no {name!r}")
        if len(found) > 1:
            raise self._error(found[1], f"this {message.name!r} has a second {name!r}")
        return found[0]

    def _scalar(self, field: Field) -> str:
        """Return the text of a field, which must not be a message."""
        if not isinstance(field.value, str):
            raise self._error(field, f"{field.name!r} takes a value, not a message")
        return field.value

    def _error(self, field: Field, problem: str) -> TextError:
        """Return an error that names the line of `field`."""
        return error_at(field.line, problem)
