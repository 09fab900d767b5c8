"""The fault kinds, one module for each protocol."""

from netarena_gym.envs.dynamic_routing.faults import bgp, ospf  # noqa: F401
from netarena_gym.envs.dynamic_routing.faults.base import CATALOG, FrrFault

__all__ = ["CATALOG", "V0_KINDS", "FrrFault"]

V0_KINDS = (
    *("ospf_wrong_area", "ospf_hello_timer", "ospf_mtu", "ospf_network_type", "ospf_authentication"),
    *("ospf_passive_interface", "ospf_duplicate_router_id", "ospf_stub_mismatch", "ospf_missing_network"),
    "ospf_missing_redistribution",
    *("bgp_wrong_remote_as", "bgp_wrong_neighbour", "bgp_neighbour_shutdown", "bgp_missing_network"),
    *("bgp_missing_policy", "bgp_prefix_list_length", "bgp_route_map_deny", "bgp_missing_next_hop_self"),
    *("bgp_missing_reflector_client", "bgp_maximum_prefix", "bgp_route_leak", "bgp_hijack"),
)
"""The kinds that `DynamicRouting-v0` samples by default. Seeds must keep their tasks, so this never changes."""

CATALOG.list_first(V0_KINDS)
