"""Putting a healthy site together from its features."""

import random

from netarena_gym.envs.incident.site.access import write_policy
from netarena_gym.envs.incident.site.aggregation import aggregate
from netarena_gym.envs.incident.site.branches import add_branches
from netarena_gym.envs.incident.site.cabling import add_cabling
from netarena_gym.envs.incident.site.firewalls import add_firewalls
from netarena_gym.envs.incident.site.history import add_history
from netarena_gym.envs.incident.site.interior import add_interior
from netarena_gym.envs.incident.site.ipv6 import add_ipv6
from netarena_gym.envs.incident.site.layout import SiteLayout
from netarena_gym.envs.incident.site.names import add_names
from netarena_gym.envs.incident.site.plan import SitePlan
from netarena_gym.envs.incident.site.uplinks import add_uplinks
from netarena_gym.envs.incident.site.usage import add_usages
from netarena_gym.netmodel.tunables import LONG_TTL, MAX_ROUTERS_AT_USUAL_TTL, Tunable

_BY_ADDRESSES_PROTOCOL_AND_PORTS = {"ipv4/fib_multipath_hash_policy": 3, "ipv4/fib_multipath_hash_fields": 0x37}


def build_site(rng: random.Random, layout: SiteLayout) -> SitePlan:
    """Return a healthy site with these features."""
    plan = SitePlan(rng, layout)
    add_cabling(plan)
    add_interior(plan)
    add_uplinks(plan)
    add_branches(plan)
    if layout.has_ipv6:
        add_ipv6(plan)
    for router in plan.routers if layout.is_balanced else ():  # So that an agent's retries meet every path.
        plan.add(router, *(Tunable(path=path, value=value) for path, value in _BY_ADDRESSES_PROTOCOL_AND_PORTS.items()))
    for node in plan.nodes if len(plan.routers) > MAX_ROUTERS_AT_USUAL_TTL else ():
        plan.add(node, *LONG_TTL)
    write_policy(plan)
    add_firewalls(plan)
    aggregate(plan)
    add_names(plan)
    add_usages(plan)
    add_history(plan)
    return plan
