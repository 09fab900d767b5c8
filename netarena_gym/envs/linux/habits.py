"""The other ways to write the oracle's commands on Linux nodes, and the ways to get them wrong."""

from netarena_gym.core.habits import Slip, Spellings

SPELLINGS: Spellings = {
    r"(?<=: )ip route$": ("ip route show", "ip -4 route", "ip route list"),
    r"(?<=: )ip -br addr$": ("ip -brief address", "ip -br addr show"),
    r"(?<=: )ip link \| grep -v link/$": ("ip link", "ip link show"),
    r"(?<=: )ip link \| grep alias$": ("ip link show | grep assigned", "ip link | grep -B2 alias"),
    r"(?<=: )iptables -S$": ("iptables --list-rules", "iptables-save -t filter | grep -v '^#'"),
    r"(?<=: )iptables -t nat -S$": ("iptables -t nat --list-rules", "iptables-save -t nat | grep -v '^#'"),
    r"(?<=: )ip rule$": ("ip rule show", "ip rule list"),
    r"(?<=: )ip neigh$": ("ip neigh show", "ip -4 neighbour"),
    r"(?<=: )tc qdisc$": ("tc qdisc show",),
    r"(?<=: )ss -tuln$": ("ss -lntu", "ss -Hlntu"),
}

_NOT_FOUND = "command not found"
SLIPS = (
    Slip(r"(?<=: )ip -br addr$", "ipconfig", _NOT_FOUND, "On Linux, ip shows the addresses."),
    Slip(r"(?<=: )ip link \| ", "ip interface | ", "unknown", "ip calls an interface a link."),
    Slip(r"(?<=: )ip route$", "show ip route", _NOT_FOUND, "This is a Linux shell, and not a router's own."),
    Slip(r"(?<=: )ip neigh$", "ip arp", "unknown", "ip calls the ARP table `neigh`."),
    Slip(r"(?<=: )ss -tuln$", "lsof -i", _NOT_FOUND, "ss lists the sockets here."),
    Slip(r"(?<=: )iptables(-save -c| -S)$", "ufw status", _NOT_FOUND, "The firewall here is plain iptables."),
    Slip(r"(?<=: )tc qdisc$", "tc qdiscs", "unknown", "tc's object is `qdisc`."),
    Slip(
        r"(: ip (?:link set|(?:addr|neigh) .* dev)) \w+-(eth\d+)",
        r"\1 \2",
        "Cannot find device",
        "An interface's name starts with its node's.",
        is_write=True,
    ),
    Slip(
        r"(: iptables -[ADI]) FORWARD ",
        r"\1 forward ",
        "iptables",
        "A chain's name is case-sensitive.",
        is_write=True,
    ),
    Slip(r"(: sysctl -w) net\.", r"\1 ", "sysctl", "The key needs its whole path, from `net` on.", is_write=True),
    Slip(
        r"(: ip route replace \S+) via ",
        r"\1 gw ",
        "gw",
        "ip takes the gateway after `via`.",
        is_write=True,
    ),
    Slip(
        r"(: nft delete rule) inet ", r"\1 ", "Error", "The table is of the family inet, and that must be said.", True
    ),
)
