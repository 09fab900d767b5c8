"""The sizes at which each environment is cheapest, for tests that are not about its tasks."""

SMALL = {
    "routing": {"routers": 1, "subnets": 2, "hosts_per_subnet": 1},
    "k8s": {"services": 5},
    "capacity": {"scale": 200},
    "dynamic-routing": {"routers": 3},
    "buildout": {"routers": 2, "subnets": 2, "hosts_per_subnet": 1},
    "incident": {"nodes": 8},
    "k8s-incident": {"services": 5},
}


def small(name):
    """The options of an environment's cheapest tasks."""
    return {"level": 1, **SMALL.get(name, {})}
