"""The other ways to write the oracle's vtysh commands, and the ways to get them wrong."""

from netarena_gym.core.habits import Slip, Spellings

SPELLINGS: Spellings = {
    r"'show running-config'$": ("'show run'", "'show running-config' | grep -v '!'"),
    r"'show (ip )?bgp summary'": ("'show ip bgp summary'", "'show bgp ipv4 unicast summary'"),
    r"'show ip route (\S+) longer-prefixes'": (r'"show ip route \1 longer"',),
    r"ip link show (\S+)$": (r"ip link show dev \1", r"ip -o link show \1"),
}
SLIPS = (
    Slip(r"vtysh -c '(show running-config)'$", r"\1", "command not found", "FRR's commands go through `vtysh -c`."),
    Slip(r"'show ip ospf neighbor'.*", "'show ospf neighbors'", "Unknown command", "FRR spells that differently."),
    Slip(
        r"'show (?:ip )?bgp summary'.*", "'show bgp sessions'", "Unknown command", "BGP's sessions are in its summary."
    ),
    Slip(
        r"vtysh -c 'configure terminal' (-c '(?:router|interface|route-map|ip prefix-list) [^']*').*",
        r"vtysh \1",
        "Unknown command",
        "vtysh takes changes only after `configure terminal`.",
        is_write=True,
    ),
)
