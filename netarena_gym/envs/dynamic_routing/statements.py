"""The pieces of a router's configuration. Each knows the lines that add and remove it.

Stored tasks are untrusted data. Every value here is a number, an address or a plain word, so none can become a line.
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
    daemons: ClassVar[tuple[str, ...]]
    modes: ClassVar[tuple[str, ...]] = ()
    """What is entered first. Fields, and the router's `asn`, are filled in."""
    text: ClassVar[str]
    identity: ClassVar[tuple[str, ...]] = ()
    """The fields that tell it from others of its type. A router has at most one statement for each value of them."""
    overwrites: ClassVar[bool] = True
    """Whether entering it replaces the one with the same identity. If not, FRR wants that removed first."""

    def lines(self, daemon: str = "bgpd") -> list[str]:
        return [self.text.format(**vars(self))]

    def removal(self) -> str:
        return f"no {self.lines()[0]}"


class Loopback(Statement):
    daemons, modes, text = ("zebra",), ("interface lo",), "ip address {address}/32"
    type: Literal["loopback"] = "loopback"
    address: Ip


class _OfInterface(Statement):
    daemons, modes, identity = ("ospfd",), ("interface {dev}",), ("dev",)
    dev: Name


class PointToPoint(_OfInterface):
    text = "ip ospf network point-to-point"
    type: Literal["point-to-point"] = "point-to-point"


class Passive(_OfInterface):
    text = "ip ospf passive"
    type: Literal["passive"] = "passive"


class Hello(_OfInterface):
    text = "ip ospf hello-interval {seconds}"
    type: Literal["hello"] = "hello"
    seconds: int = Field(ge=5, le=20)


class Cost(_OfInterface):
    text = "ip ospf cost {cost}"
    type: Literal["cost"] = "cost"
    cost: Positive


class Authentication(_OfInterface):
    text = "ip ospf authentication message-digest"
    type: Literal["authentication"] = "authentication"


class Key(_OfInterface):
    text, overwrites = "ip ospf message-digest-key 1 md5 {key}", False
    type: Literal["key"] = "key"
    key: Annotated[Word, Field(max_length=16)]


class _OfOspf(Statement):
    daemons, modes = ("ospfd",), ("router ospf",)


class RouterId(_OfOspf):
    text = "ospf router-id {address}"
    type: Literal["router-id"] = "router-id"
    address: Ip


class AreaNetwork(_OfOspf):
    text, identity, overwrites = "network {prefix} area {area}", ("prefix",), False
    type: Literal["area-network"] = "area-network"
    prefix: Cidr
    area: Area


class Stub(_OfOspf):
    text, identity = "area {area} stub", ("area",)
    type: Literal["stub"] = "stub"
    area: Annotated[Area, Field(ge=1)]


class Redistribute(_OfOspf):
    text = "redistribute connected route-map {route_map}"
    type: Literal["redistribute"] = "redistribute"
    route_map: Word


class Bgp(Statement):
    """No tie is broken by a route's age, and no session has a hold timer: bgpd sends keepalives by the real clock."""

    daemons, modes = ("bgpd",), (ROUTER_BGP,)
    type: Literal["bgp"] = "bgp"
    asn: Asn
    router_id: Ip
    multipath: bool

    def lines(self, daemon: str = "bgpd") -> list[str]:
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
    daemons = ("bgpd",)
    modes: ClassVar[tuple[str, ...]] = (ROUTER_BGP, _IPV4)
    identity: ClassVar[tuple[str, ...]] = ("address",)
    address: Ip


class Neighbour(OfNeighbour):
    modes, text = (ROUTER_BGP,), "neighbor {address} remote-as {remote_as}"
    type: Literal["neighbour"] = "neighbour"
    remote_as: Asn

    def removal(self) -> str:
        return f"no neighbor {self.address}"


class FromLoopback(OfNeighbour):
    modes, text = (ROUTER_BGP,), "neighbor {address} update-source lo"
    type: Literal["from-loopback"] = "from-loopback"


class Shutdown(OfNeighbour):
    modes, text = (ROUTER_BGP,), "neighbor {address} shutdown"
    type: Literal["shutdown"] = "shutdown"


class NextHopSelf(OfNeighbour):
    text = "neighbor {address} next-hop-self"
    type: Literal["next-hop-self"] = "next-hop-self"


class Client(OfNeighbour):
    text = "neighbor {address} route-reflector-client"
    type: Literal["client"] = "client"


class MaximumPrefix(OfNeighbour):
    text = "neighbor {address} maximum-prefix {limit}"
    type: Literal["maximum-prefix"] = "maximum-prefix"
    limit: Positive


class Policy(OfNeighbour):
    text, identity = "neighbor {address} route-map {route_map} {direction}", ("address", "direction")
    type: Literal["policy"] = "policy"
    direction: Literal["in", "out"]
    route_map: Word


class Announcement(Statement):
    daemons, modes, text, identity = ("bgpd",), (ROUTER_BGP, _IPV4), "network {prefix}", ("prefix",)
    type: Literal["announcement"] = "announcement"
    prefix: Cidr


class _OfPolicy(Statement):
    daemons, identity = ("zebra", "ospfd", "bgpd"), ("name", "sequence")
    name: Word
    sequence: Positive


class PrefixEntry(_OfPolicy):
    type: Literal["prefix-entry"] = "prefix-entry"
    prefix: Cidr
    ge: Length = 0
    le: Length = 0

    def lines(self, daemon: str = "bgpd") -> list[str]:
        lengths = f" ge {self.ge}" * bool(self.ge) + f" le {self.le}" * bool(self.le)
        return [f"ip prefix-list {self.name} seq {self.sequence} permit {self.prefix}{lengths}"]


class CommunityList(Statement):
    daemons, text, identity = ("bgpd",), "bgp community-list standard {name} seq 5 permit {community}", ("name",)
    type: Literal["community-list"] = "community-list"
    name: Word
    community: Community


class MapEntry(_OfPolicy):
    type: Literal["map-entry"] = "map-entry"
    action: Literal["permit", "deny"] = "permit"
    prefix_list: Word | None = None
    community_list: Word | None = None
    local_preference: Positive | None = None
    community: Community | None = None

    def lines(self, daemon: str = "bgpd") -> list[str]:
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
    | (Bgp | Neighbour | FromLoopback | Shutdown | Announcement | NextHopSelf | Client | MaximumPrefix | Policy)
)
Item = Annotated[_Item, Field(discriminator="type")]
"""An interface's MTU is the kernel's setting, and all else is FRR's."""
ORDER = {kind: place for place, kind in enumerate(_Item.__args__)}

Slot = tuple[object, ...]


def slot(item: Item) -> Slot:
    """A router has at most one item in each slot."""
    return type(item), *(getattr(item, name) for name in getattr(type(item), "identity", ("dev",)))
