"""The other ways to write the oracle's commands in an incident, and the ways to get them wrong."""

from netarena_gym.core.habits import Slip, Spellings
from netarena_gym.envs.dynamic_routing import habits as frr
from netarena_gym.envs.linux import habits as linux

SPELLINGS: Spellings = {
    **linux.SPELLINGS,
    **frr.SPELLINGS,
    r"(?<=: )(ip6?tables-save) -c$": (r"\1", r"\1 | grep -v '^#'"),
    r"(?<=: )nft -a list ruleset inet$": ("nft --handle list ruleset inet", "nft -a -s list ruleset inet"),
    r"traceroute -n -q1 -w0.2 -m8": ("traceroute -n -q 1 -w 0.2 -m 10", "traceroute -In -q1 -w0.2 -m8"),
    r"cat /etc/resolv.conf /etc/hosts$": ("tail -n 20 /etc/resolv.conf /etc/hosts",),
    r"nc -zvw1 ": ("nc -z -v -w 1 ",),
}
SLIPS = (
    *linux.SLIPS,
    *frr.SLIPS,
    Slip(r"traceroute .* (\S+)$", r"mtr -r \1", "command not found", "The brief lists traceroute, so I use that."),
    Slip(r"curl -[46] (http\S+)$", r"wget -qO- \1", "command not found", "The brief lists curl, so I use that."),
)
