"""Changing one string in a Kubernetes protobuf message. kubectl sends these for `create service` and `auth can-i`."""

from collections.abc import Callable, Sequence

CONTENT_TYPE = "application/vnd.kubernetes.protobuf"

_MAGIC = b"k8s\0"
_VARINT, _BYTES = 0, 2
_RAW = 2
# Where a namespace stands, by field number: in spec.resourceAttributes, in spec, or else in metadata.
_NAMESPACE_AT = {"selfsubjectaccessreviews": (2, 1, 1), "selfsubjectrulesreviews": (2, 1)}
_IN_METADATA = (1, 3)


def with_namespace(body: bytes, resource: str, translate: Callable[[str], str]) -> bytes:
    """Return a message with its namespace translated. One that cannot be read is left for the server to refuse."""
    place = (_RAW, *_NAMESPACE_AT.get(resource, _IN_METADATA))
    try:
        return _MAGIC + _rewrite(body.removeprefix(_MAGIC), place, translate)
    except (IndexError, ValueError):
        return body


def _rewrite(message: bytes, place: Sequence[int], translate: Callable[[str], str]) -> bytes:
    """Return a message with one string translated, which the field numbers in `place` lead to."""
    if not place:
        return message and translate(message.decode()).encode()
    rewritten, offset = bytearray(), 0
    while offset < len(message):
        tag, offset = _read_varint(message, offset)
        number, offset = _read_varint(message, offset)
        rewritten += _varint(tag)
        if tag & 7 == _VARINT:
            rewritten += _varint(number)
        elif tag & 7 == _BYTES:
            value, offset = message[offset : offset + number], offset + number
            value = _rewrite(value, place[1:], translate) if tag >> 3 == place[0] else value
            rewritten += _varint(len(value)) + value
        else:
            raise ValueError("Kubernetes uses no fixed-width fields")
    return bytes(rewritten)


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the variable-length integer at `offset`, and the offset after it."""
    value = 0
    for index in range(10):
        value |= (data[offset + index] & 0x7F) << 7 * index
        if data[offset + index] < 0x80:
            return value, offset + index + 1
    raise ValueError("a varint has at most ten bytes")


def _varint(value: int) -> bytes:
    """Encode a variable-length integer."""
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
