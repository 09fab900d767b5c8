"""`netarena setup`: fetch the programs that the Kubernetes environments need."""

from netarena_gym.cli.common import console
from netarena_gym.core.errors import SetupError


def command() -> None:
    """Fetch kubectl, kube-apiserver, etcd and CoreDNS from conda-forge into your cache.

    Example: netarena setup
    """
    from netarena_gym.envs.k8s.cluster import programs

    if wanted := programs.missing():
        console().print(f"Fetching {', '.join(wanted)} from conda-forge (about 125 MB for all four)")
        try:
            programs.fetch()
        except SetupError as error:
            if programs.missing(programs.BASIC):
                raise
            console().print(f"Only k8s-incident cannot run. {error}", soft_wrap=True, markup=False)
    present = [name for name in programs.PROGRAMS if name not in programs.missing()]
    for name, path in programs.find_programs(present).items():
        console().print(f"{name}: {path}", soft_wrap=True)
