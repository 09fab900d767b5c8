"""The fault kinds, one module for each family."""

from netarena_gym.envs.routing.faults import address, firewall, forwarding, interface, nat, path, route, traffic  # noqa: F401
from netarena_gym.envs.routing.faults.base import CATALOG, TRAFFIC, Fault

__all__ = ["CATALOG", "TRAFFIC", "V0_KINDS", "Fault"]

V0_KINDS = {
    "forwarding_sysctl": 1,
    "forwarding_interface": 1,
    "forwarding_policy": 1,
    "forwarding_rule": 1,
    "forwarding_subnet": 1,
    "interface_down": 1,
    "uplink_down": 2,
    "host_interface_down": 2,
    "mtu_too_small": 1,
    "host_mtu_too_small": 1,
    "address_missing": 2,
    "address_wrong_subnet": 2,
    "address_wrong_mask": 2,
    "address_duplicate": 2,
    "host_address_missing": 2,
    "host_address_wrong_subnet": 2,
    "host_address_wrong_mask": 2,
    "host_address_duplicate": 2,
    "traffic_dropped": 1,
    "traffic_rejected": 1,
    "icmp_dropped": 1,
    "qdisc_starved": 1,
    "host_input_dropped": 1,
    "host_output_dropped": 1,
    "echo_ignored": 1,
    "route_wrong_interface": 1,
    "route_wrong_gateway": 1,
    "route_better_metric": 1,
    "route_loop": 2,
    "route_blackhole": 1,
    "host_wrong_gateway": 2,
    "default_route_lost": 2,
    "return_route_missing": 2,
    "rp_filter_asymmetric": 1,
    "policy_table_shadow": 1,
    "stale_arp": 1,
    "rule_order": 1,
    "rule_wrong_port": 1,
    "port_blocked": 1,
    "nft_hidden_drop": 1,
    "established_missing": 1,
    "firewall_too_wide": 2,
    "stray_accept": 2,
    "default_deny_missing": 2,
    "masquerade_missing": 1,
    "dnat_wrong": 2,
}
"""What `RoutingMisconfig-v0` draws from by default, and how often. Seeds must keep their tasks, so this never changes.

A kind weighs 1 if a blanket reset can fix it with luck, and 2 if its repair needs a value found by looking.
"""

CATALOG.list_first(V0_KINDS)
