"""The other ways to write the oracle's kubectl commands, and the ways to get them wrong."""

from netarena_gym.core.habits import Slip, Spellings

SPELLINGS: Spellings = {
    r"get networkpolicy -A": ("get netpol -A", "get networkpolicies --all-namespaces"),
    r"get networkpolicy (.+) -o jsonpath='\{range .*": (
        r"get netpol \1 -o json | jq -c '.items[] | {name: .metadata.name, spec}'",
    ),
    r"get (\w+) (.+) -o jsonpath='\{\.metadata.*": (r"get \1 \2 -o json | jq -c '{name: .metadata.name, spec}'",),
    r"get (namespaces|ns) --show-labels": ("get namespace --show-labels",),
    r"get pods -A ": ("get po -A ", "get pods --all-namespaces "),
    r"get svc -A -o wide": ("get services --all-namespaces -o wide",),
    r"get netpol -n (\S+) -o json": (r"-n \1 get networkpolicies -o json",),
    r"--tail=12$": ("--tail=8", "--tail=20", "| tail -12"),
    r"-o json \| jq -c \.spec$": ("-o jsonpath='{.spec}'",),
}

_NO_TYPE = "doesn't have a resource type"
SLIPS = (
    Slip(r"get (networkpolicy|netpol) .*", "get policies", _NO_TYPE, "The resource is called networkpolicy."),
    Slip(r"get pods -A .*", "get pods --all", "unknown flag", "The flag for every namespace is `-A`."),
    Slip(r"get (namespaces|ns) --show-labels", r"get \1 --labels", "unknown flag", "The flag is `--show-labels`."),
    Slip(r"(exec -n \S+) deploy/", r"\1 ", "not found", "A bare name means a Pod, so a Deployment needs `deploy/`."),
    Slip(
        r"(kubectl patch .*) --type=json ",
        r"\1 ",
        "Error",
        "A list of operations is a JSON patch, and needs `--type=json`.",
        is_write=True,
    ),
)
