"""The evaluation of route maps, with their prefix lists and community lists."""

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.statements import CommunityList, MapEntry, PrefixEntry
from netarena_gym.netmodel.addresses import covers, span


def permitting_entry(router: RouterConfig, route_map: str, prefix: str, community: str | None) -> MapEntry | None:
    """Return the entry of a route map that permits a route, or None if the route is denied.

    A map or a list that does not exist matches nothing.
    """
    entries = sorted((entry for entry in router.all(MapEntry) if entry.name == route_map), key=lambda e: e.sequence)
    for entry in entries:
        if entry.prefix_list and not _is_listed(router, entry.prefix_list, prefix):
            continue
        if entry.community_list:
            listed = router.get(CommunityList, entry.community_list)
            if not listed or listed.community != community:
                continue
        return entry if entry.action == "permit" else None
    return None


def _is_listed(router: RouterConfig, name: str, prefix: str) -> bool:
    """Return whether the prefix list `name` permits a prefix."""
    length = span(prefix)[1]
    for entry in router.all(PrefixEntry):
        if entry.name == name and covers(entry.prefix, prefix):
            own = span(entry.prefix)[1]
            if max(own, entry.ge) <= length <= (entry.le or (32 if entry.ge else own)):
                return True
    return False
