"""Small manifests as Python data, and what `reach` makes of them."""

import yaml

from netarena_gym.envs.k8s.model.manifests import read_manifests
from netarena_gym.envs.k8s.model.reach import reach


def template(app, **spec):
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "main", "image": app}], **spec}}


def resource(version, kind, name, **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def workload(name, kind="Deployment", version="apps/v1", **spec):
    return resource(version, kind, name, **{"template": template(name), **spec})


def netpol(name="policy", **spec):
    return resource("networking.k8s.io/v1", "NetworkPolicy", name, **spec)


def admitting(selector, port=5432):
    """Return a policy that isolates every Pod, and lets in those that `selector` selects."""
    return netpol(podSelector={}, ingress=[{"from": [{"podSelector": selector}], "ports": [{"port": port}]}])


def write(path, *objects):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump_all(objects))
    return path


def application(folder, *objects, **options):
    return read_manifests([write(folder / "app.yaml", *objects)], **options)


def lines(app, **options):
    """Return the lines of `reach`, without the namespace `default`."""
    return [f"{s} -> {d}: {ports}".replace("default/", "") for (s, d), ports in reach(app, **options).items()]
