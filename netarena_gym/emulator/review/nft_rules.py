"""Decoding a firewall rule from the kernel's own form, in which both iptables and nft write it.

A rule is a small program: it loads bytes of the packet into registers, masks them, and compares them with constants.
Following which header byte each register holds gives the rule's tests, however it was spelt. An expression that is not
known here is reported as one that cannot be judged. The numbers are those of `linux/netfilter/nf_tables.h`.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from netarena_gym.emulator.netlink import attributes
from netarena_gym.emulator.review.matches import Field, Match, Predicate


class SetElement(NamedTuple):
    """One element of an nftables set or map."""

    key: bytes
    last_key: bytes | None
    """The end of its range, or None if it is one edge of an interval, whose other edge is an element too."""
    raw: bytes


class DecodedRule(NamedTuple):
    """What a firewall rule tests and does."""

    match: Match
    identity: tuple[object, ...]
    """Equal for two rules that differ only in their counters and comments. Its last item is what the rule does."""
    translates: Field | None
    """The address that it rewrites by NAT."""
    problems: list[str]
    """What it has that cannot be judged, in words."""


class _Byte(NamedTuple):
    """A byte of a register that holds a byte of the header. `field` is None for the TCP flags."""

    field: Field | None
    shift: int
    mask: int = 0xFF


def _bytes_of(field: Field | None, width: int) -> list[_Byte]:
    return [_Byte(field, 8 * place) for place in reversed(range(width))]


_SOURCE, _DESTINATION = _bytes_of(Field.SOURCE, 4), _bytes_of(Field.DESTINATION, 4)
_SOURCE_PORT, _PORT = _bytes_of(Field.SOURCE_PORT, 2), _bytes_of(Field.PORT, 2)
_PROTOCOL = _bytes_of(Field.PROTOCOL, 1)
_ALL_BITS = {Field.SOURCE: 2**32 - 1, Field.DESTINATION: 2**32 - 1, Field.PROTOCOL: 0xFF}
_HEADERS = {
    1: {9: _PROTOCOL[0], **dict(enumerate([*_SOURCE, *_DESTINATION], start=12))},
    2: {**dict(enumerate([*_SOURCE_PORT, *_PORT])), 13: _Byte(None, 0)},
}
_META_L4PROTO, _MARK_KEY = 16, 3  # A packet's mark and a connection's have the same key.
# The EtherType, the mark, the interfaces by index, name, type and group, the family, and the packet type.
_META_OF_THE_PATH = {1, 3, 4, 5, 6, 7, 8, 9, 15, 19, 21, 22}
_META_NAMES = {0: "size", 10: "owner", 11: "owner", 20: "CPU", 24: "chance", 30: "time", 31: "time", 32: "time"}
_CT_OF_THE_PATH = {0, 1, 2, 3, 7}  # The state, direction, status, mark and family.
_CT_FIELDS = {8: _SOURCE, 9: _DESTINATION, 10: _PROTOCOL, 11: _SOURCE_PORT, 12: _PORT, 19: _SOURCE, 20: _DESTINATION}
_SYN, _SYN_TEST_FLAGS = 0x02, 0x17  # `--syn` looks at FIN, SYN, RST and ACK.
_EQUAL, _NOT_EQUAL = 0, 1
_HARMLESS = {"counter", "log", "reject", "notrack", "objref"}
_XT_MATCHES = {"comment", "state", "mark", "connmark", "addrtype", "rpfilter", "pkttype"}
_XT_TARGETS = {"REJECT", "LOG", "NFLOG", "TRACE", "MARK", "CONNMARK", "NOTRACK"}
_XT_NAT = {"SNAT": Field.SOURCE, "MASQUERADE": Field.SOURCE}
_XT_NAT |= dict.fromkeys(["DNAT", "REDIRECT", "NETMAP"], Field.DESTINATION)
_XT_CONNTRACK_FLAGS_OFFSET, _XT_CONNTRACK_OF_THE_PATH = 146, 0x3041  # The state, status and direction.
_SMALLEST_MSS = 536


def decode(expressions: bytes, elements_of: Callable[[bytes], Sequence[SetElement]] = lambda _: ()) -> DecodedRule:
    """Decode a rule's `NFTA_RULE_EXPRESSIONS`. `elements_of` gives the elements of a set by its name."""
    decoder = _Decoder(elements_of)
    identity: list[object] = []
    for _, expression in attributes(expressions):
        fields = dict(attributes(expression))
        name, data = _text(fields[1]), dict(attributes(fields.get(2, b"")))
        decoder.read(name, data)
        if name == "lookup" and data[1].startswith(b"__"):  # An anonymous set's name is made up afresh.
            identity.append((data.get(2), data.get(5), *sorted(element.raw for element in elements_of(data[1]))))
        elif name != "counter" and (name, data.get(1)) != ("match", b"comment\0"):
            identity.append((name, *data.items()))
    return DecodedRule(tuple(decoder.tests), tuple(identity), decoder.translates, decoder.problems)


class _Decoder:
    """The state while one rule's expressions are read in order.

    `read()` passes each expression to the method `_read_NAME`, where NAME is nftables' name for the expression.

    Args:
        elements_of: gives the elements of a set, by its name.
    """

    def __init__(self, elements_of: Callable[[bytes], Sequence[SetElement]]) -> None:
        self.tests: list[Predicate] = []
        self.problems: list[str] = []
        self.translates: Field | None = None
        self._elements_of = elements_of
        self._registers: dict[int, _Byte] = {}
        """The bytes that hold header bytes. All others hold what the path decides, such as an interface or a state."""
        self._can_rule_out = True
        """Whether a test that fails keeps the rule from doing anything. Not so once it has set a mark."""

    def read(self, name: str, data: dict[int, bytes]) -> None:
        """Take in one expression."""
        if reader := getattr(self, f"_read_{name}", None):
            reader(data)
        elif name in _HARMLESS:
            self._can_rule_out &= name != "notrack"
        else:
            self.problems.append(f"the nftables expression `{name}`")

    def _read_payload(self, data: dict[int, bytes]) -> None:
        base, offset, length = (_number(data[key]) for key in (2, 3, 4))
        loaded = [_HEADERS.get(base, {}).get(place) for place in range(offset, offset + length)]
        if None in loaded or 1 not in data:
            self.problems.append("a match on anything in a packet but its addresses, protocol, ports and SYN flag")
        self._store(data.get(1), loaded)

    def _read_meta(self, data: dict[int, bytes]) -> None:
        key = _number(data[2])
        if 3 in data:
            self._set_mark(key, data[3])
        elif key != _META_L4PROTO and key not in _META_OF_THE_PATH:
            self.problems.append(f"a match on {_META_NAMES.get(key, 'this property of a packet')}")
        self._store(data.get(1), _PROTOCOL if key == _META_L4PROTO else [None] * (16 if key in (6, 7) else 4))

    def _read_ct(self, data: dict[int, bytes]) -> None:
        key = _number(data[2])
        if 4 in data:
            self._set_mark(key, data[4])
        elif key in _CT_FIELDS:
            self._can_rule_out = False  # A connection's source is a reply's destination.
        elif key not in _CT_OF_THE_PATH:
            self.problems.append("a match on a connection's age, size or helper")
        self._store(data.get(1), _CT_FIELDS.get(key) or [None] * 4)

    def _read_immediate(self, data: dict[int, bytes]) -> None:
        self._store(data[1], [None] * len(_value(data[2])))

    def _read_fib(self, data: dict[int, bytes]) -> None:
        self._store(data[1], [None] * (16 if _number(data[2]) == 2 else 4))

    def _read_byteorder(self, data: dict[int, bytes]) -> None:
        self._compute(data[1], data[2], _number(data[4]))

    def _read_bitwise(self, data: dict[int, bytes]) -> None:
        if 4 not in data or any(_value(data[5])):  # A shift or an XOR, and not a plain mask.
            self._compute(data[1], data[2], _number(data[3]))
            return
        pairs = zip(self._load(data[1], len(mask := _value(data[4]))), mask, strict=True)
        self._store(data[2], [byte and byte._replace(mask=byte.mask & bits) for byte, bits in pairs])

    def _read_cmp(self, data: dict[int, bytes]) -> None:
        value, operator = _value(data[3]), _number(data[2])
        loaded = self._load(data[1], len(value))
        if len(loaded) == 1 and loaded[0] and loaded[0].field is None and operator in (_EQUAL, _NOT_EQUAL):
            self._test_flags(loaded[0].mask, value[0])
            return
        for test in self._intervals(loaded, value, value):
            if operator in (_EQUAL, _NOT_EQUAL):
                self._test(test, negated=operator == _NOT_EQUAL)
            else:
                self._order_by(test)

    def _read_range(self, data: dict[int, bytes]) -> None:
        low, high = _value(data[3]), _value(data[4])
        loaded = self._load(data[1], len(low))
        if len(tests := self._intervals(loaded, low, high)) == 1:
            self._test(tests[0], negated=_number(data[2]) == _NOT_EQUAL)
        for test in (*self._intervals(loaded, low, low), *self._intervals(loaded, high, high)) if tests[1:] else ():
            self._order_by(test)

    def _read_lookup(self, data: dict[int, bytes]) -> None:
        for key, last_key, _ in self._elements_of(data[1]):
            for test in self._intervals(self._load(data[2], len(key)), key, last_key or key):
                self._test(test if last_key else test._replace(high=2**32), negated=True)
        if not self._elements_of(data[1]):  # The key's length is not known, but what it starts with can be checked.
            self._intervals(self._load(data[2], 4), bytes(4), bytes(4))
        self._store(data.get(3), [None] * 4)

    def _read_nat(self, data: dict[int, bytes]) -> None:
        self._translate(Field.DESTINATION if _number(data[1]) else Field.SOURCE, [data.get(key) for key in range(3, 7)])

    def _read_masq(self, data: dict[int, bytes]) -> None:
        self._translate(Field.SOURCE, [data.get(2), data.get(3)])

    def _read_redir(self, data: dict[int, bytes]) -> None:
        self._translate(Field.DESTINATION, [data.get(1), data.get(2)])

    def _read_match(self, data: dict[int, bytes]) -> None:
        """Read an iptables match, whose settings are a C struct of `linux/netfilter/xt_*.h`."""
        name, info = _text(data[1]), data[3]
        if name in ("tcp", "udp"):
            inverted = info[11 if name == "tcp" else 8]
            self._test(Predicate(Field.SOURCE_PORT, *struct.unpack_from("HH", info)), negated=bool(inverted & 1))
            self._test(Predicate(Field.PORT, *struct.unpack_from("HH", info, 4)), negated=bool(inverted & 2))
            if name == "tcp" and (info[8] or info[9]):
                self._test_flags(0 if info[8] else info[9], info[10])  # `info[8]` asks for a TCP option.
        elif name == "multiport":
            self.tests += _multiport(info)
        elif name == "iprange":
            bounds = [int.from_bytes(info[start : start + 4]) for start in range(0, 64, 16)]
            for bit, field in enumerate([Field.SOURCE, Field.DESTINATION]):
                if info[64] & 1 << bit:
                    self._test(Predicate(field, bounds[2 * bit], bounds[2 * bit + 1]), bool(info[64] & 16 << bit))
        elif name == "icmp":
            self._test(Predicate(Field.SOURCE_PORT, info[0] << 8 | info[1], info[0] << 8 | info[2]), negated=True)
        elif name == "conntrack":
            if struct.unpack_from("H", info, _XT_CONNTRACK_FLAGS_OFFSET)[0] & ~_XT_CONNTRACK_OF_THE_PATH:
                self.problems.append("a conntrack match on anything but the state, status and direction")
        elif name not in _XT_MATCHES:
            self.problems.append(f"the iptables match `{name}`")

    def _read_target(self, data: dict[int, bytes]) -> None:
        name, info = _text(data[1]), data[3]
        self.translates = _XT_NAT.get(name)
        only_stops_tracking = name == "CT" and info[:4] in (b"\1\0\0\0", b"\2\0\0\0")
        keeps_segments_large = name == "TCPMSS" and struct.unpack_from("H", info)[0] >= _SMALLEST_MSS
        if not (name in _XT_TARGETS or self.translates or only_stops_tracking or keeps_segments_large):
            self.problems.append(f"this use of the iptables target `{name}`")

    def _test(self, test: Predicate, negated: bool) -> None:
        """Record a test of a header field, unless it is a plain one that every port passes."""
        if (test.low, test.high) != (0, 0xFFFF) or negated:
            self.tests.append(test._replace(required=self._can_rule_out and not negated))

    def _order_by(self, test: Predicate) -> None:
        """Tell apart the values below an interval, in it, and above it."""
        self.tests += [test._replace(required=False), Predicate(test.field, 0, test.high, required=False)]

    def _test_flags(self, mask: int, value: int) -> None:
        """Allow only tests that tell a SYN from the rest of a connection, since a conversation has both."""
        if not (mask & _SYN and not mask & ~_SYN_TEST_FLAGS and (value == _SYN or mask == _SYN)):
            self.problems.append("a match on TCP's options, or on flags other than SYN")

    def _intervals(self, loaded: Sequence[_Byte | None], low: bytes, high: bytes) -> list[Predicate]:
        """Return, for each field among the loaded bytes, the values whose bytes lie from `low` to `high`."""
        tests = []
        for field, places in _fields(loaded):
            mask = sum(byte.mask << byte.shift for _, byte in places)
            first, last = (sum(bound[place] << byte.shift for place, byte in places) for bound in (low, high))
            free = _ALL_BITS.get(field, 0xFFFF) & ~mask if field else 0
            if field is None:
                self._test_flags(0, 0)
            elif free & (free + 1):
                self.problems.append("a mask that is not a prefix")
            else:
                tests.append(Predicate(field, first & mask, last | free))
        return tests

    def _set_mark(self, key: int, register: bytes) -> None:
        """Take in an expression that sets a property. Only a mark that does not come from the header is allowed."""
        self._can_rule_out = False
        if key != _MARK_KEY:
            self.problems.append("setting anything of a packet or a connection but its mark")
        self._compute(register, None, 4)

    def _translate(self, field: Field, registers: Sequence[bytes | None]) -> None:
        """Take in a NAT expression that rewrites the address `field`, with the values in `registers`."""
        self.translates = field
        for register in filter(None, registers):
            self._compute(register, None, 2)

    def _compute(self, source: bytes, destination: bytes | None, length: int) -> None:
        """Take in a use of a register other than a comparison, which must not involve the header."""
        if any(self._load(source, length)):
            self.problems.append("a value that is computed from a packet's header")
        self._store(destination, [None] * length)

    def _load(self, register: bytes, length: int) -> list[_Byte | None]:
        """Return the header byte, if any, that each of a register's first `length` bytes holds."""
        return [self._registers.get(_offset(register) + place) for place in range(length)]

    def _store(self, register: bytes | None, values: Sequence[_Byte | None]) -> None:
        """Write to a register, in whole 32-bit words as the kernel does."""
        padded = [*values, *[None] * (-len(values) % 4)]
        for place, value in enumerate(padded if register else (), start=_offset(register or b"")):
            self._registers.pop(place, None)
            if value:
                self._registers[place] = value


def _fields(loaded: Sequence[_Byte | None]) -> Iterator[tuple[Field | None, list[tuple[int, _Byte]]]]:
    """Yield each field among the bytes of a register, with the places of its bytes."""
    places: list[tuple[int, _Byte]] = []
    for place, byte in enumerate([*loaded, None]):
        if places and not (byte and (byte.field, byte.shift + 8) == places[-1][1][:2]):
            yield places[0][1].field, places
            places = []
        if byte:
            places.append((place, byte))


def _multiport(info: bytes) -> Iterator[Predicate]:
    """Yield a test for each port and range of a `struct xt_multiport_v1`."""
    fields = [[Field.SOURCE_PORT], [Field.PORT], [Field.SOURCE_PORT, Field.PORT]][info[0]]
    ports = struct.unpack_from("15H", info, 2)[: info[1]]
    for place, port in enumerate(ports):
        last = ports[place + 1] if info[32 + place] else port
        yield from (Predicate(field, port, last, required=False) for field in fields)


def _offset(register: bytes) -> int:
    """Return where a register starts. Numbers below 8 are of 128-bit registers, which the 32-bit ones overlay."""
    number = _number(register)
    return 16 * number if number < 8 else 4 * (number - 4)


def _value(data: bytes) -> bytes:
    """Return the constant in an `NFTA_DATA_*` attribute. A verdict has none."""
    return dict(attributes(data)).get(1, b"")


def _number(data: bytes) -> int:
    return int.from_bytes(data)


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")
