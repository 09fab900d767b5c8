"""The evaluation of route maps, with their prefix lists and community lists."""

from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.statements import CommunityList, MapEntry, PrefixEntry
from netarena_gym.netmodel.addresses import covers, span


class RouteMap:
    """One of a router's route maps, by its name. A map or a list that does not exist matches nothing."""

    def __init__(self, router: RouterConfig, name: str) -> None:
        self._router = router
        self._entries = sorted((each for each in router.all(MapEntry) if each.name == name), key=lambda e: e.sequence)

    def permitting_entry(self, prefix: str, community: str | None) -> MapEntry | None:
        """Return the entry that permits a route, or None if the route is denied."""
        for entry in self._entries:
            if entry.prefix_list and not _is_listed(self._router, entry.prefix_list, prefix):
                continue
            if entry.community_list:
                listed = self._router.get(CommunityList, entry.community_list)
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
