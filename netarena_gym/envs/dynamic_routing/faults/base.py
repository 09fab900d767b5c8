"""The base of the OSPF and BGP fault kinds."""

from netarena_gym.core.catalog import Catalog
from netarena_gym.envs.dynamic_routing.injector import Injector
from netarena_gym.envs.linux.faults import BaseFault

CATALOG: Catalog["FrrFault"] = Catalog()


class FrrFault(BaseFault[Injector]):
    """A kind of fault in a router's FRR configuration. A subclass gives its `name=`, and writes `inject()`."""

    catalog = CATALOG
