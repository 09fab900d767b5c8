"""The statements of a router's FRR configuration, as data. Each knows the lines that add and remove it.

Stored tasks are untrusted. Every value here is a number, an address or a plain word, so none can inject a line.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from netarena_gym.core.task import TaskData
from netarena_gym.netmodel.settings import Mtu
from netarena_gym.netmodel.topology import Cidr, Ip, Name

Word = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9-]{0,31}$")]
Asn = Annotated[int, Field(ge=1, le=65534)]
Area = Annotated[int, Field(ge=0, le=255)]
Positive = Annotated[int, Field(ge=1, le=65535)]
Length = Annotated[int, Field(ge=0, le=32)]
Community = Annotated[str, Field(pattern=r"^[0-9]{1,5}:[0-9]{1,4}$")]

ROUTER_BGP = "router bgp {asn}"
_IPV4 = "address-family ipv4 unicast"


class Statement(TaskData):
    """One statement of FRR's configuration. A subclass declares its fields, its text and where it is entered."""

    daemons: ClassVar[tuple[str, ...]]
    """The daemons whose configuration holds it."""
    modes: ClassVar[tuple[str, ...]] = ()
    """The lines that enter its configuration mode. Its fields, and the router's `asn`, are filled in."""
    text: ClassVar[str]
    """The line itself, as a template over its fields."""
    identity: ClassVar[tuple[str, ...]] = ()
    """The fields that tell it from others of its type. A router has at most one statement for each value of them."""
    overwrites: ClassVar[bool] = True
    """Whether entering it replaces the one with the same identity. If not, FRR wants that removed first."""

    def lines(self, daemon: str = "bgpd") -> list[str]:
        """Return the lines that add the statement, as `daemon` takes them."""
        return [self.text.format(**vars(self))]

    def removal(self) -> str:
        """Return the line that removes the statement."""
        return f"no {self.lines()[0]}"


class Loopback(Statement):
    """The router's loopback address."""

    daemons, modes, text = ("zebra",), ("interface lo",), "ip address {address}/32"
    type: Literal["loopback"] = "loopback"
    address: Ip


class _OfInterface(Statement):
    """The base of the OSPF statements about one interface."""

    daemons, modes, identity = ("ospfd",), ("interface {dev}",), ("dev",)
    dev: Name


class PointToPoint(_OfInterface):
    """The point-to-point network type, with which OSPF elects no designated router on a link."""

    text = "ip ospf network point-to-point"
    type: Literal["point-to-point"] = "point-to-point"


class Passive(_OfInterface):
    """A passive interface: OSPF advertises its subnet, and forms no adjacency on it."""

    text = "ip ospf passive"
    type: Literal["passive"] = "passive"


class Hello(_OfInterface):
    """The interval between OSPF's hellos on an interface."""

    text = "ip ospf hello-interval {seconds}"
    type: Literal["hello"] = "hello"
    seconds: int = Field(ge=5, le=20)


class Cost(_OfInterface):
    """The OSPF cost of an interface."""

    text = "ip ospf cost {cost}"
    type: Literal["cost"] = "cost"
    cost: Positive


class Authentication(_OfInterface):
    """The requirement of MD5 authentication on an interface."""

    text = "ip ospf authentication message-digest"
    type: Literal["authentication"] = "authentication"


class Key(_OfInterface):
    """The MD5 key of an interface."""

    text, overwrites = "ip ospf message-digest-key 1 md5 {key}", False
    type: Literal["key"] = "key"
    key: Annotated[Word, Field(max_length=16)]


class _OfOspf(Statement):
    """The base of the statements under `router ospf`."""

    daemons, modes = ("ospfd",), ("router ospf",)


class RouterId(_OfOspf):
    """The OSPF router ID. A router runs ospfd if it has one."""

    text = "ospf router-id {address}"
    type: Literal["router-id"] = "router-id"
    address: Ip


class AreaNetwork(_OfOspf):
    """A prefix whose interfaces run OSPF in an area."""

    text, identity, overwrites = "network {prefix} area {area}", ("prefix",), False
    type: Literal["area-network"] = "area-network"
    prefix: Cidr
    area: Area


class Stub(_OfOspf):
    """A stub area, which gets a default route in place of external routes."""

    text, identity = "area {area} stub", ("area",)
    type: Literal["stub"] = "stub"
    area: Annotated[Area, Field(ge=1)]


class Redistribute(_OfOspf):
    """The redistribution into OSPF of the connected subnets that a route map permits."""

    text = "redistribute connected route-map {route_map}"
    type: Literal["redistribute"] = "redistribute"
    route_map: Word


class Bgp(Statement):
    """The BGP process and its fixed settings. A router runs bgpd if it has one.

    No tie is broken by a route's age, so that the outcome is repeatable. No session has a hold timer, because bgpd
    sends keepalives by the real clock.
    """

    daemons, modes = ("bgpd",), (ROUTER_BGP,)
    type: Literal["bgp"] = "bgp"
    asn: Asn
    router_id: Ip
    multipath: bool

    def lines(self, daemon: str = "bgpd") -> list[str]:
        """Return the lines of the BGP process's fixed settings, with or without multipath."""
        one_path = [_IPV4, "maximum-paths 1", "maximum-paths ibgp 1", "exit-address-family"]
        return [
            f"bgp router-id {self.router_id}",
            "bgp ebgp-requires-policy",
            "no bgp network import-check",
            "bgp bestpath compare-routerid",
            "timers bgp 0 0",
            *(["bgp bestpath as-path multipath-relax"] if self.multipath else one_path),
        ]


class OfNeighbour(Statement):
    """The base of the statements about one BGP neighbour."""

    daemons = ("bgpd",)
    modes: ClassVar[tuple[str, ...]] = (ROUTER_BGP, _IPV4)
    identity: ClassVar[tuple[str, ...]] = ("address",)
    address: Ip


class Neighbour(OfNeighbour):
    """A BGP neighbour, and the AS that it is expected to be in."""

    modes, text = (ROUTER_BGP,), "neighbor {address} remote-as {remote_as}"
    type: Literal["neighbour"] = "neighbour"
    remote_as: Asn

    def removal(self) -> str:
        return f"no neighbor {self.address}"


class FromLoopback(OfNeighbour):
    """The use of the loopback as a session's source address, as in iBGP."""

    modes, text = (ROUTER_BGP,), "neighbor {address} update-source lo"
    type: Literal["from-loopback"] = "from-loopback"


class Shutdown(OfNeighbour):
    """The administrative shutdown of a session."""

    modes, text = (ROUTER_BGP,), "neighbor {address} shutdown"
    type: Literal["shutdown"] = "shutdown"


class NextHopSelf(OfNeighbour):
    """The router's own address as the next hop of the routes that it sends to a neighbour."""

    text = "neighbor {address} next-hop-self"
    type: Literal["next-hop-self"] = "next-hop-self"


class Client(OfNeighbour):
    """A neighbour that is a client of this route reflector."""

    text = "neighbor {address} route-reflector-client"
    type: Literal["client"] = "client"


class MaximumPrefix(OfNeighbour):
    """The most prefixes that a neighbour may send before its session is shut down."""

    text = "neighbor {address} maximum-prefix {limit}"
    type: Literal["maximum-prefix"] = "maximum-prefix"
    limit: Positive


class NeighbourRouteMap(OfNeighbour):
    """The route map that is applied to the routes from, or to, a neighbour."""

    text, identity = "neighbor {address} route-map {route_map} {direction}", ("address", "direction")
    type: Literal["policy"] = "policy"
    direction: Literal["in", "out"]
    route_map: Word


class Announcement(Statement):
    """A prefix that the router originates in BGP."""

    daemons, modes, text, identity = ("bgpd",), (ROUTER_BGP, _IPV4), "network {prefix}", ("prefix",)
    type: Literal["announcement"] = "announcement"
    prefix: Cidr


class _OfPolicy(Statement):
    """The base of the numbered entries of prefix lists and route maps."""

    daemons, identity = ("zebra", "ospfd", "bgpd"), ("name", "sequence")
    name: Word
    sequence: Positive


class PrefixEntry(_OfPolicy):
    """An entry of a prefix list, which permits a prefix, or those within it whose lengths are from `ge` to `le`."""

    type: Literal["prefix-entry"] = "prefix-entry"
    prefix: Cidr
    ge: Length = 0
    le: Length = 0

    def lines(self, daemon: str = "bgpd") -> list[str]:
        lengths = (f" ge {self.ge}" if self.ge else "") + (f" le {self.le}" if self.le else "")
        return [f"ip prefix-list {self.name} seq {self.sequence} permit {self.prefix}{lengths}"]


class CommunityList(Statement):
    """A community list that matches one community."""

    daemons, text, identity = ("bgpd",), "bgp community-list standard {name} seq 5 permit {community}", ("name",)
    type: Literal["community-list"] = "community-list"
    name: Word
    community: Community


class MapEntry(_OfPolicy):
    """An entry of a route map: the lists that a route must match, whether it then passes, and what is set on it."""

    type: Literal["map-entry"] = "map-entry"
    action: Literal["permit", "deny"] = "permit"
    prefix_list: Word | None = None
    community_list: Word | None = None
    local_preference: Positive | None = None
    community: Community | None = None

    def lines(self, daemon: str = "bgpd") -> list[str]:
        """Return the entry's header and its clauses. Only bgpd gets those on communities and local preference."""
        clauses = {"match ip address prefix-list": self.prefix_list}
        if daemon == "bgpd":
            clauses["match community"], clauses["set community"] = self.community_list, self.community
            clauses["set local-preference"] = (self.local_preference and str(self.local_preference)) or None
        given = [f"{clause} {value}" for clause, value in clauses.items() if value]
        return [f"route-map {self.name} {self.action} {self.sequence}", *given]


# In the order in which FRR must be given them.
_Item = (
    (Mtu | Loopback | PrefixEntry | CommunityList | MapEntry)
    | (PointToPoint | Passive | Hello | Cost | Authentication | Key | RouterId | Stub | AreaNetwork | Redistribute)
    | (
        Bgp
        | Neighbour
        | FromLoopback
        | Shutdown
        | Announcement
        | NextHopSelf
        | Client
        | MaximumPrefix
        | NeighbourRouteMap
    )
)
Item = Annotated[_Item, Field(discriminator="type")]
"""One piece of a router's configuration: an FRR statement, or an interface's MTU, which is the kernel's setting."""
ORDER = {kind: place for place, kind in enumerate(_Item.__args__)}

Slot = tuple[object, ...]


def slot(item: Item) -> Slot:
    """Return an item's type and identity. A router has at most one item in each such slot."""
    return type(item), *(getattr(item, name) for name in getattr(type(item), "identity", ("dev",)))
