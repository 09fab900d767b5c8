"""Decoding a firewall rule from the kernel's own form, in which both iptables and nft write it.

A rule is a small program: it loads bytes of the packet into registers, masks them, and compares them with constants.
Following which header byte each register holds gives the rule's tests, however it was spelt. An expression that is not
known here is reported as one that cannot be judged. The numbers are those of `linux/netfilter/nf_tables.h`.
"""

from collections.abc import Callable, Iterator, Sequence
from socket import AF_INET6, IPPROTO_ICMP
from typing import NamedTuple

from netarena_gym.emulator.netlink import attributes
from netarena_gym.emulator.review import xtables
from netarena_gym.emulator.review.matches import HeaderField, Match, Predicate

_TRACKED_BY_THEIR_HEADERS = (33, 132, 136)  # Conntrack takes a probe in these protocols for invalid.


class SetElement(NamedTuple):
    """One element of an nftables set or map."""

    key: bytes
    last_key: bytes | None
    """The end of its range, or None if it is one edge of an interval, whose other edge is an element too."""
    raw: bytes


class DecodedRule(NamedTuple):
    """The result of decoding a firewall rule: what it tests and does, and what of it a review cannot judge."""

    match: Match
    identity: tuple[object, ...]
    """Equal for two rules that differ only in their counters and comments. Its last item is what the rule does."""
    translates: HeaderField | None
    """The address that it rewrites by NAT."""
    problems: list[str]
    """What it has that cannot be judged, in words."""
    jumps: bool
    """Whether it can send a packet through another chain and back: by a jump, or by a verdict map."""


class _Byte(NamedTuple):
    """A note of which byte of a header field a register's byte holds. `field` is None for the TCP flags."""

    field: HeaderField | None
    shift: int
    mask: int = 0xFF


def _bytes_of(field: HeaderField | None, width: int) -> list[_Byte]:
    """Return the bytes of a header field that is `width` bytes wide, in network order."""
    return [_Byte(field, 8 * place) for place in reversed(range(width))]


_SOURCE, _DESTINATION = _bytes_of(HeaderField.SOURCE, 4), _bytes_of(HeaderField.DESTINATION, 4)
_SOURCE_PORT, _PORT = _bytes_of(HeaderField.SOURCE_PORT, 2), _bytes_of(HeaderField.PORT, 2)
_PROTOCOL = _bytes_of(HeaderField.PROTOCOL, 1)
_ALL_BITS = {HeaderField.SOURCE: 2**32 - 1, HeaderField.DESTINATION: 2**32 - 1, HeaderField.PROTOCOL: 0xFF}
_IPV6_HEADER: dict[int, _Byte | None] = {6: _PROTOCOL[0], **dict.fromkeys(range(8, 40))}
_HEADERS: dict[int, dict[int, _Byte | None]] = {
    1: {9: _PROTOCOL[0], **dict(enumerate([*_SOURCE, *_DESTINATION], start=12))},
    2: {**dict(enumerate([*_SOURCE_PORT, *_PORT])), 13: _Byte(None, 0)},
}
_META_L4PROTO, _META_FAMILY, _META_MARK, _CT_STATUS = 16, 15, 3, 2
# The EtherType, the mark, the interfaces by index, name, type and group, the family, and the packet type.
_META_OF_THE_PATH = {1, 3, 4, 5, 6, 7, 8, 9, 15, 19, 21, 22}
_META_NAMES = {0: "size", 10: "owner", 11: "owner", 20: "CPU", 24: "chance", 30: "time", 31: "time", 32: "time"}
_CT_OF_THE_PATH = {0, 1, 2, 3, 7}  # The state, direction, status, mark and family.
_CT_FIELDS = {8: _SOURCE, 9: _DESTINATION, 10: _PROTOCOL, 11: _SOURCE_PORT, 12: _PORT, 19: _SOURCE, 20: _DESTINATION}
_SYN, _SYN_TEST_FLAGS = 0x02, 0x17  # `--syn` looks at FIN, SYN, RST and ACK.
_EQUAL, _NOT_EQUAL = 0, 1
_HARMLESS = {"counter", "log", "reject", "notrack", "objref"}
_ACTING = {"notrack", "reject", "target", "nat", "masq", "redir", "exthdr"}
_VERDICT_IN = {"immediate": 1, "lookup": 3}  # The attribute that names the register which is written.
_MAX_KEY_BYTES = 64
_RT_MSS, _MSS_OPTION = 3, {2: 2, 3: 2, 4: 2, 6: 1}  # The option's kind, the offset and length of its value, and TCP.
_NAT_BY_PREFIX = 0x40
_JUMP, _VERDICT_REGISTER = (-3).to_bytes(4, signed=True), bytes(4)


def decode(
    expressions: bytes, elements_of: Callable[[bytes], Sequence[SetElement]] = lambda _: (), family: int = 0
) -> DecodedRule:
    """Decode a rule's `NFTA_RULE_EXPRESSIONS`. `elements_of` gives a set's elements, and `family` is its table's."""
    decoder = _Decoder(elements_of, is_ipv6=family == AF_INET6)
    identity: list[object] = []
    for _, expression in attributes(expressions):
        fields = dict(attributes(expression))
        name, data = _text(fields[1]), dict(attributes(fields.get(2, b"")))
        decoder.read(name, data)
        if name == "lookup" and data[1].startswith(b"__"):  # An anonymous set's name is made up afresh.
            identity.append((data.get(2), data.get(5), *sorted(element.raw for element in elements_of(data[1]))))
        elif name != "counter" and (name, data.get(1)) != ("match", b"comment\0"):
            identity.append((name, *data.items()))
    if decoder.reads_icmp_checksum():
        decoder.problems.append("a match on ICMP's checksum, or on a port with no protocol")
    if any(test.field is HeaderField.PROTOCOL and test.low in _TRACKED_BY_THEIR_HEADERS for test in decoder.tests):
        decoder.problems.append("a match on SCTP, DCCP or UDP-Lite")
    return DecodedRule(tuple(decoder.tests), tuple(identity), decoder.translates, decoder.problems, decoder.jumps)


class _Decoder:
    """The state while one rule's expressions are read in order.

    `read()` passes each expression to the method `_read_NAME`, where NAME is nftables' name for the expression.

    Args:
        elements_of: gives the elements of a set, by its name.
        is_ipv6: whether only IPv6 packets meet the rule. Their addresses are not split into classes.
    """

    def __init__(self, elements_of: Callable[[bytes], Sequence[SetElement]], is_ipv6: bool) -> None:
        self.tests: list[Predicate] = []
        self.problems: list[str] = []
        self.translates: HeaderField | None = None
        self.jumps = False
        self._elements_of, self._is_ipv6 = elements_of, is_ipv6
        self._family_register: bytes | None = None
        """The register into which the last expression has loaded the packet's family, if it has."""
        self._registers: dict[int, _Byte] = {}
        """The bytes that hold header bytes. All others hold what the path decides, such as an interface or a state."""
        self._can_rule_out = True
        """Whether a test that fails keeps the rule from doing anything. Not so once it has acted, as by a mark."""
        self._reads_port = self._has_protocol = self._holds_status = False
        self._segment_size = 0
        """The MSS that the rule would set, if its last value was a constant or the route's."""

    def read(self, name: str, data: dict[int, bytes]) -> None:
        """Decode one expression, and add to the rule's tests, problems and registers."""
        if self._holds_status and (name != "bitwise" or xtables.is_assured(_value(data.get(4, b"")))):
            self.problems.append(xtables.ASSURED)
        self._holds_status = False
        if name == "cmp" and data[1] == self._family_register:
            self._is_ipv6 |= (_number(data[2]), _value(data[3])) == (_EQUAL, bytes([AF_INET6]))
        self._family_register = data.get(1) if name == "meta" and _number(data[2]) == _META_FAMILY else None
        if name not in ("byteorder", "exthdr"):
            self._segment_size = 0
        if reader := getattr(self, f"_read_{name}", None):
            reader(data)
        elif name not in _HARMLESS:
            self.problems.append(f"the nftables expression `{name}`")
        # nft allows tests after a verdict map, and they keep no packet from its verdict.
        gives_a_verdict = name in _VERDICT_IN and data.get(_VERDICT_IN[name]) == _VERDICT_REGISTER
        self._can_rule_out &= not (gives_a_verdict or name in _ACTING)

    def reads_icmp_checksum(self) -> bool:
        """Return whether the rule's test of a port would also be made of ICMP, which has its checksum there."""
        names_icmp = Predicate(HeaderField.PROTOCOL, IPPROTO_ICMP, IPPROTO_ICMP) in self.tests
        return self._reads_port and (names_icmp or not self._has_protocol)

    def _read_payload(self, data: dict[int, bytes]) -> None:
        """Take in a load of packet bytes. Only addresses, protocol, ports and TCP flags can be judged."""
        base, offset, length = (_number(data[key]) for key in (2, 3, 4))
        header = _IPV6_HEADER if self._is_ipv6 and base == 1 else _HEADERS.get(base, {})
        loaded = [header.get(place) for place in range(offset, offset + length)]
        if any(place not in header for place in range(offset, offset + length)) or 1 not in data:
            self.problems.append("a match on anything in a packet but its addresses, protocol, ports and SYN flag")
        self._reads_port |= any(byte in _PORT for byte in loaded)
        self._store(data.get(1), loaded)

    def _read_meta(self, data: dict[int, bytes]) -> None:
        """Take in a load or a write of a packet's metadata, such as its interface or its mark."""
        key = _number(data[2])
        if 3 in data:
            self._set_mark(key, data[3])
        elif key != _META_L4PROTO and key not in _META_OF_THE_PATH:
            self.problems.append(f"a match on {_META_NAMES.get(key, 'this property of a packet')}")
        self._store(data.get(1), _PROTOCOL if key == _META_L4PROTO else [None] * (16 if key in (6, 7) else 4))

    def _read_ct(self, data: dict[int, bytes]) -> None:
        """Take in a load or a write of a property of the packet's tracked connection."""
        key = _number(data[2])
        if 4 in data:
            self.problems.append(xtables.CONNECTION_MARK)
        elif key in _CT_FIELDS:
            self._can_rule_out = False  # A connection's source is a reply's destination.
        elif key not in _CT_OF_THE_PATH:
            self.problems.append("a match on a connection's age, size or helper")
        self._holds_status = key == _CT_STATUS
        self._store(data.get(1), _CT_FIELDS.get(key) or [None] * 4)

    def _read_immediate(self, data: dict[int, bytes]) -> None:
        """Take in a verdict, which may be a jump, or a constant, which may be an MSS that is about to be set."""
        verdict = dict(attributes(dict(attributes(data[2])).get(2, b"")))
        self.jumps |= verdict.get(1) == _JUMP
        self._segment_size = _number(_value(data[2]))
        self._store(data[1], [None] * len(_value(data[2])))

    def _read_rt(self, data: dict[int, bytes]) -> None:
        """Take in a load of a property of the packet's route. Only its MSS can be judged."""
        if _number(data[2]) != _RT_MSS:
            self.problems.append("a match on a route's next hop, realm or IPsec")
        self._segment_size = xtables.SMALLEST_MSS
        self._store(data[1], [None] * 4)

    def _read_exthdr(self, data: dict[int, bytes]) -> None:
        """Take in a use of an IP or TCP option. Only setting a large enough MSS can be judged."""
        sets_mss = 7 in data and all(_number(data.get(key, b"")) == value for key, value in _MSS_OPTION.items())
        if not sets_mss or self._segment_size < xtables.SMALLEST_MSS:
            self.problems.append(
                f"any use of IP's or TCP's options but setting an MSS of {xtables.SMALLEST_MSS} or more"
            )

    def _read_fib(self, data: dict[int, bytes]) -> None:
        """Take in a route lookup, whose result holds no byte of the header."""
        self._store(data[1], [None] * (16 if _number(data[2]) == 2 else 4))

    def _read_byteorder(self, data: dict[int, bytes]) -> None:
        """Take in a swap of a register's byte order, which can be judged unless it holds header bytes."""
        self._compute(data[1], data[2], _number(data[4]))

    def _read_bitwise(self, data: dict[int, bytes]) -> None:
        """Take in a mask, a shift or an XOR of a register. Only a mask may be applied to header bytes."""
        if 4 not in data or any(_value(data[5])):  # A shift or an XOR, and not a plain mask.
            self._compute(data[1], data[2], _number(data[3]))
            return
        pairs = zip(self._load(data[1], len(mask := _value(data[4]))), mask, strict=True)
        self._store(data[2], [byte and byte._replace(mask=byte.mask & bits) for byte, bits in pairs])

    def _read_cmp(self, data: dict[int, bytes]) -> None:
        """Record the tests that a comparison of a register with one constant makes."""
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
        """Record the tests that a comparison of a register with a range makes."""
        low, high = _value(data[3]), _value(data[4])
        loaded = self._load(data[1], len(low))
        if len(tests := self._intervals(loaded, low, high)) == 1:
            self._test(tests[0], negated=_number(data[2]) == _NOT_EQUAL)
        for test in (*self._intervals(loaded, low, low), *self._intervals(loaded, high, high)) if tests[1:] else ():
            self._order_by(test)

    def _read_lookup(self, data: dict[int, bytes]) -> None:
        """Record a test for each element of a set or map that is looked up. A verdict map counts as a jump."""
        self.jumps |= data.get(3) == _VERDICT_REGISTER
        for key, last_key, _ in self._elements_of(data[1]):
            for test in self._intervals(self._load(data[2], len(key)), key, last_key or key):
                self._test(test if last_key else test._replace(high=2**32), negated=True)
        if not self._elements_of(data[1]):  # The key's length is not known, so all that it can span is checked.
            self._intervals(self._load(data[2], _MAX_KEY_BYTES), bytes(_MAX_KEY_BYTES), bytes(_MAX_KEY_BYTES))
        self._store(data.get(3), [None] * 4)

    def _read_nat(self, data: dict[int, bytes]) -> None:
        """Take in source or destination NAT. A range, or a given source port, cannot be judged."""
        field = HeaderField.DESTINATION if _number(data[1]) else HeaderField.SOURCE
        is_pool = data.get(4, data.get(3)) != data.get(3) and not _number(data.get(7, b"")) & _NAT_BY_PREFIX
        if is_pool or (field is HeaderField.SOURCE and 5 in data) or data.get(6, data.get(5)) != data.get(5):
            self.problems.append(xtables.NAT_POOL)
        self._translate(field, [data.get(key) for key in range(3, 7)])

    def _read_masq(self, data: dict[int, bytes]) -> None:
        """Take in a masquerade, which is source NAT to the outgoing interface's address."""
        self.problems += [xtables.NAT_POOL] if 2 in data else []
        self.translates = HeaderField.SOURCE

    def _read_redir(self, data: dict[int, bytes]) -> None:
        """Take in a redirect, which is destination NAT to the node itself."""
        self.problems += [xtables.NAT_POOL] if data.get(2, data.get(1)) != data.get(1) else []
        self._translate(HeaderField.DESTINATION, [data.get(1), data.get(2)])

    def _read_match(self, data: dict[int, bytes]) -> None:
        """Record the tests and problems of an iptables match that is embedded in the rule."""
        match = xtables.read_match(_text(data[1]), data[3])
        for test in match.tests:
            self._test(test, negated=not test.required)
        if match.flags:
            self._test_flags(*match.flags)
        self.problems += match.problems

    def _read_target(self, data: dict[int, bytes]) -> None:
        """Record the NAT and the problems of an iptables target that is embedded in the rule."""
        self.translates = xtables.NAT_TARGETS.get(_text(data[1]))
        self.problems += xtables.problems_of_target(_text(data[1]), data[3])

    def _test(self, test: Predicate, negated: bool) -> None:
        """Record a test of a header field, unless it is a plain one that every port passes."""
        if (test.low, test.high) != (0, 0xFFFF) or negated:
            self.tests.append(test._replace(required=self._can_rule_out and not negated))

    def _order_by(self, test: Predicate) -> None:
        """Record tests that tell apart the values below an interval, in it, and above it."""
        self.tests += [test._replace(required=False), Predicate(test.field, 0, test.high, required=False)]

    def _test_flags(self, mask: int, value: int) -> None:
        """Record a problem unless a test of TCP's flags only tells a SYN from the rest, as a conversation has both."""
        if not (mask & _SYN and not mask & ~_SYN_TEST_FLAGS and (value == _SYN or mask == _SYN)):
            self.problems.append("a match on TCP's options, or on flags other than SYN")

    def _intervals(self, loaded: Sequence[_Byte | None], low: bytes, high: bytes) -> list[Predicate]:
        """Return, for each field among the loaded bytes, the values whose bytes lie from `low` to `high`.

        It also records a problem for a test that cannot be judged, and notes whether the rule tests the protocol.
        """
        tests = []
        for field, places in _fields(loaded):
            mask = sum(byte.mask << byte.shift for _, byte in places)
            first, last = (sum(bound[place] << byte.shift for place, byte in places) for bound in (low, high))
            free = _ALL_BITS.get(field, 0xFFFF) & ~mask if field else 0
            if field is None:
                self._test_flags(0, 0)
            elif free & (free + 1):
                self.problems.append("a mask that is not a prefix")
            else:  # A masked value is at least `first` from the next multiple on.
                tests.append(Predicate(field, (first + free) & ~free, last | free))
            self._has_protocol |= field is HeaderField.PROTOCOL
        return tests

    def _set_mark(self, key: int, register: bytes) -> None:
        """Take in an expression that sets a property. Only a mark that does not come from the header is allowed."""
        self._can_rule_out = False
        if key != _META_MARK:
            self.problems.append("setting anything of a packet but its mark")
        self._compute(register, None, 4)

    def _translate(self, field: HeaderField, registers: Sequence[bytes | None]) -> None:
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


def _fields(loaded: Sequence[_Byte | None]) -> Iterator[tuple[HeaderField | None, list[tuple[int, _Byte]]]]:
    """Yield each field among the bytes of a register, with the places of its bytes."""
    places: list[tuple[int, _Byte]] = []
    for place, byte in enumerate([*loaded, None]):
        if places and not (byte and (byte.field, byte.shift + 8) == places[-1][1][:2]):
            yield places[0][1].field, places
            places = []
        if byte:
            places.append((place, byte))


def _offset(register: bytes) -> int:
    """Return where a register starts. Numbers below 8 are of 128-bit registers, which the 32-bit ones overlay."""
    number = _number(register)
    return 16 * number if number < 8 else 4 * (number - 4)


def _value(data: bytes) -> bytes:
    """Return the constant in an `NFTA_DATA_*` attribute. A verdict has none."""
    return dict(attributes(data)).get(1, b"")


def _number(data: bytes) -> int:
    """Return the big-endian number in a netlink attribute."""
    return int.from_bytes(data)


def _text(data: bytes) -> str:
    """Return the NUL-terminated text in a netlink attribute."""
    return data.rstrip(b"\0").decode(errors="replace")
