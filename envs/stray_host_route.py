"""A routing fault of your own. Run this file to hold it to the contract, or evaluate an agent on it:

NETARENA_PLUGINS=envs/stray_host_route.py netarena eval routing -o kinds=stray_host_route --agent oracle --out run
"""

from netarena_gym.extend import Fault, Route, Site, check


class StrayHostRoute(Fault):
    """A route for a single host, left over from a migration, leads to a gateway that is gone."""

    family = "route"

    def inject(self, site: Site) -> None:
        router = site.router()  # One of those that a ping crosses.
        host = router.packet.destination
        router.add(Route(prefix=f"{host}/32", via=router.unused_address(), dev=router.dev))


if __name__ == "__main__":
    check("routing", kinds=[StrayHostRoute], episodes=3)
    print("stray_host_route keeps the contract")
